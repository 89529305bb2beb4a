"""Optimizers as trainers declare them, and as the engine runs them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from trainers.config import OptimizerConfig, Timeline, TrainerConfig
from trainers.engine.schedules import Rate, build_rate

#: What each algorithm keeps for a parameter, beside a count of steps.
STATE = {
    "sgd": {"momentum_buffer"},
    "adadelta": {"square_avg", "acc_delta"},
    "adam": {"exp_avg", "exp_avg_sq"},
    "adamw": {"exp_avg", "exp_avg_sq"},
}


@dataclass(frozen=True)
class Group:
    """Parameters that learn at a multiple of the optimizer's rate."""

    parameters: Sequence[nn.Parameter]
    lr_factor: float = 1.0

    def __post_init__(self) -> None:
        # `module.parameters()` can be read only once, and would then never learn.
        object.__setattr__(self, "parameters", list(self.parameters))


@dataclass(frozen=True)
class Optim:
    parameters: Sequence[nn.Parameter | Group]
    #: In place of config.optimizer.
    settings: OptimizerConfig | None = None
    #: In place of config.schedule.
    schedule: Callable[[Timeline], Rate] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "parameters", list(self.parameters))


class Optimizer:
    def __init__(
        self, declared: Optim, config: TrainerConfig, timeline: Timeline, graphed: bool
    ) -> None:
        self.settings = declared.settings or config.optimizer
        self._rate = (
            declared.schedule(timeline)
            if declared.schedule
            else build_rate(config.schedule, self.settings.lr, timeline)
        )
        plain = Group([each for each in declared.parameters if not isinstance(each, Group)])
        groups = [g for g in (plain, *declared.parameters) if isinstance(g, Group) and g.parameters]
        self.parameters = [parameter for group in groups for parameter in group.parameters]
        self.lr = 0.0
        self.inner = _build(self.settings, [{"params": g.parameters} for g in groups], graphed)
        self._factors = [group.lr_factor for group in groups]
        if self.settings.name == "sgd" and self.settings.momentum:
            # Fused SGD leaves it uninitialised if fp16 skips the first update.
            for parameter in self.parameters:
                self.inner.state[parameter]["momentum_buffer"] = torch.zeros_like(parameter)
        if graphed:
            # A CUDA graph would freeze a Python number.
            for group in self.inner.param_groups:
                group["lr"] = torch.zeros((), device=self.parameters[0].device)

    def set_rate(self, steps_done: int) -> None:
        lr = self.settings.lr * self._rate(steps_done)
        self.lr = lr
        for group, factor in zip(self.inner.param_groups, self._factors, strict=True):
            if isinstance(group["lr"], Tensor):
                group["lr"].fill_(lr * factor)
            else:
                group["lr"] = lr * factor

    def saved_tensors(self) -> dict[str, Tensor]:
        return {
            f"{index}/{key}": value
            for index, parameter in enumerate(self.parameters)
            for key, value in self.inner.state.get(parameter, {}).items()
            if value is not None
        }

    def fits(self, tensors: Mapping[str, Tensor]) -> bool:
        ours = {
            (f"{index}/{key}", parameter.shape)
            for index, parameter in enumerate(self.parameters)
            for key in STATE[self.settings.name]
        }
        return all(name.endswith("/step") or (name, t.shape) in ours for name, t in tensors.items())

    def restore(self, tensors: Mapping[str, Tensor]) -> None:
        counts_on_device = self.inner.defaults.get("fused") or self.inner.defaults["capturable"]
        for name, saved in tensors.items():
            index, key = name.split("/")
            parameter = self.parameters[int(index)]
            # Fused kernels need the state laid out in memory as its parameter is.
            self.inner.state[parameter][key] = (
                saved.to(parameter.device if counts_on_device else "cpu", copy=True)
                if key == "step"
                else torch.empty_like(parameter).copy_(saved)
            )


def _build(
    settings: OptimizerConfig, groups: list[dict[str, Any]], graphed: bool
) -> torch.optim.Optimizer:
    common: dict[str, Any] = {"lr": settings.lr, "weight_decay": settings.weight_decay}
    if settings.name == "sgd":
        return torch.optim.SGD(
            groups, momentum=settings.momentum, nesterov=settings.nesterov, fused=True, **common
        )
    common |= {"eps": settings.eps, "capturable": graphed}
    if settings.name == "adadelta":
        return torch.optim.Adadelta(groups, rho=settings.rho, foreach=True, **common)
    adam = torch.optim.AdamW if settings.name == "adamw" else torch.optim.Adam
    return adam(groups, betas=settings.betas, fused=True, **common)
