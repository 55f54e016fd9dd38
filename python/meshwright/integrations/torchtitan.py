"""Muon and AdamW for the `optimizers` of torchtitan's OptimizersContainer."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields
from typing import Any, Literal

from torchtitan.components.optim.optimizer import BaseOptimizer

from meshwright import optim
from meshwright.optim._step.settings import NORMUON_BETA2

__all__ = ["AdamW", "Muon"]

_GROUP_KEYS = ("split", "split_repeats", "heads", "transposed", "flatten")


@dataclass(kw_only=True, slots=True)
class _SharedConfig(BaseOptimizer.Config):  # type: ignore[misc]
    weight_decay: float = 0.1
    backend: Literal["auto", "native", "tensor", "triton"] = "auto"
    master_weights: bool = False
    swap: str | None = None
    swap_times: int = 16


def _options(config: _SharedConfig) -> dict[str, Any]:
    names = (field.name for field in fields(config))
    return {name: getattr(config, name) for name in names if name != "pattern"}


class Muon(optim.Muon, BaseOptimizer):  # type: ignore[misc]
    """`meshwright.optim.Muon` for torchtitan, which builds it from a `Muon.Config`.

    The config's `pattern` chooses the parameters by name. Its other fields are Muon's arguments and
    group keys. The sharding of each parameter is found automatically.
    """

    @dataclass(kw_only=True, slots=True)
    class Config(_SharedConfig):
        """`pattern` chooses the parameters. The rest are Muon's arguments and group keys."""

        lr: float = 1e-3
        momentum: float = 0.95
        nesterov: bool = True
        ns_coefficients: tuple[float, float, float] | str = (3.4445, -4.775, 2.0315)
        ns_steps: int = 5
        adjust_lr_fn: str | None = None
        extra_scale_factor: float = 1.0
        normuon: bool = False
        normuon_beta2: float = NORMUON_BETA2
        cautious_weight_decay: bool = False
        hyperball: bool = False
        split: Sequence[int] | None = None
        split_repeats: int = 1
        heads: int | None = None
        transposed: bool = False
        flatten: bool = False

    def __init__(self, config: Config, *, params: Iterable[dict[str, Any]]) -> None:
        options = _options(config)
        keys = {key: options.pop(key) for key in _GROUP_KEYS}
        super().__init__([keys | group for group in params], **options)


class AdamW(optim.AdamW, BaseOptimizer):  # type: ignore[misc]
    """`meshwright.optim.AdamW` for torchtitan, which builds it from an `AdamW.Config`.

    Use it for the parameters that Muon does not take, if their state should be swapped too.
    """

    @dataclass(kw_only=True, slots=True)
    class Config(_SharedConfig):
        """The defaults are those of torchtitan's AdamW."""

        lr: float = 8e-4
        betas: tuple[float, float] = (0.9, 0.95)
        eps: float = 1e-8

    def __init__(self, config: Config, *, params: Iterable[dict[str, Any]]) -> None:
        super().__init__(params, **_options(config))
