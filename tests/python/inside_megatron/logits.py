"""The logits of the model that Megatron builds from flags, given its weights."""

import torch
from megatron.training import initialize

from megatron_on_cpu.pretrain import configure

SETTINGS = (
    "attention_dropout",
    "hidden_dropout",
    "moe_aux_loss_coeff",
    "moe_router_dtype",
    "moe_router_load_balancing_type",
)


def run_model(arguments, weights, tokens):
    """Returns the logits or the weights that do not match, and settings that logits cannot show."""
    in_fp32 = [word for word in arguments if word not in ("--bf16", "--fp16")]
    config = configure([*in_fp32, "--train-iters", "1", "--lr", "0"], {})
    groups = initialize.initialize_megatron(training=True)
    model = config.model.get_builder_cls()(config.model).build_model(groups).eval()
    result = {name: getattr(model.config, name) for name in SETTINGS}
    result["unmatched"] = load(model, weights)
    if not result["unmatched"]:
        tokens = torch.from_numpy(tokens)
        with torch.no_grad():
            positions = torch.arange(tokens.shape[1]).expand_as(tokens)
            result["logits"] = model(tokens, positions, None).numpy()
    return result


def load(model, weights):
    places = dict(model.named_parameters())
    places |= {name: bias for name, bias in model.named_buffers() if name.endswith("expert_bias")}
    unmatched = places.keys() ^ weights.keys()
    for name in places.keys() & weights.keys():
        place, weight = places[name].data, torch.from_numpy(weights[name])
        if name in ("embedding.word_embeddings.weight", "output_layer.weight"):
            place = place[: len(weight)]  # The rest is padding.
        if place.shape == weight.shape:
            place.copy_(weight)
        else:
            unmatched.add(name)
    return sorted(unmatched)
