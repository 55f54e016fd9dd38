"""Single answers of Megatron's, to compare ours with."""

from megatron.core.parallel_state import RankGenerator
from megatron.core.transformer.pipeline_parallel_layer_layout import PipelineParallelLayerLayout


def rank_groups(sizes, order, axes):
    return RankGenerator(**sizes, order=order).get_ranks(axes)


def layout_stages(text):
    """The names of each stage's layers, or None where Megatron cannot parse the layout."""
    try:
        stages = PipelineParallelLayerLayout.parse_str_to_list(text)
    except AssertionError:
        return None
    return [[layer.name for layer in stage] for stage in stages]
