"""Tells Megatron's checks that Transformer Engine and DeepEP are installed."""

from unittest import mock

from megatron.core import utils
from megatron.core.models.common.embeddings import rope_utils
from megatron.core.transformer.moe import moe_utils, token_dispatcher
from packaging.version import Version

TRANSFORMER_ENGINE = Version("2.19.0")
FUSED_PERMUTATIONS = (
    "fused_permute",
    "fused_permute_with_probs",
    "fused_sort_chunks_by_index",
    "fused_sort_chunks_by_index_with_probs",
    "fused_unpermute",
)


def pretend_gpu_libraries():
    utils._te_version = TRANSFORMER_ENGINE
    rope_utils.fused_apply_rotary_pos_emb = token_dispatcher.fused_dispatch = mock.Mock()
    vars(moe_utils).update(dict.fromkeys(FUSED_PERMUTATIONS, mock.Mock()))
    token_dispatcher.set_deepep_num_sms = mock.Mock()
