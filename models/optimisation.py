"""The optimiser and its schedule."""

import math
from typing import Literal

import torch

from rawvid.models.muon import Muon
from rawvid.models.predictor import Predictor

OptimizerName = Literal["muon", "adam"]
_OPTIMIZERS = {"muon": Muon, "adam": torch.optim.Adam}
_WARM_UP = 0.05


def build_optimizer(model: Predictor, name: OptimizerName, lr: float) -> torch.optim.Optimizer:
    """The objective's own groups, after one of all other parameters that learn."""
    groups = [group | {"params": _listed(group["params"])} for group in model.objective.parameter_groups(lr)]
    grouped = {parameter for group in groups for parameter in group["params"]}
    others = [parameter for parameter in model.parameters() if parameter.requires_grad and parameter not in grouped]
    return _OPTIMIZERS[name]([{"params": others}, *groups], lr=lr)


def _listed(parameters: torch.Tensor | list[torch.Tensor]) -> list[torch.Tensor]:
    return [parameters] if isinstance(parameters, torch.Tensor) else list(parameters)


def build_schedule(optimizer: torch.optim.Optimizer, steps: int) -> torch.optim.lr_scheduler.LRScheduler:
    """The learning rate rises over the first 5 % of the steps, then falls linearly to zero."""
    warm_up = math.ceil(_WARM_UP * steps)
    return torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / warm_up, max(steps - step, 0) / max(steps - warm_up, 1))
    )
