"""All that a wheel without a parser can judge: the config that a later one made of the flags."""

import dataclasses
import pickle

from megatron.core.transformer import MLATransformerConfig, TransformerConfig

from inside_megatron.gpu_libraries import pretend_gpu_libraries
from megatron_on_cpu.device import pretend_cuda


def build(pickled_keywords, arguments, capability):
    pretend_cuda(capability)
    pretend_gpu_libraries()
    keywords = pickle.loads(pickled_keywords)
    kind = MLATransformerConfig if keywords["multi_latent_attention"] else TransformerConfig
    known = {field.name for field in dataclasses.fields(kind)}
    # The later release has more fields. One that a flag sets stays, and is refused.
    flagged = {word.removeprefix("--").replace("-", "_") for word in arguments}
    kind(**{name: value for name, value in keywords.items() if name in known | flagged})
