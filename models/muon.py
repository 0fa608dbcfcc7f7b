"""Muon (Jordan et al., 2024) for convolution kernels.

`torch.optim.Muon` takes only 2-D parameters and orthogonalises each on its own in bf16. That rounding
would make weights depend on the number of processes, so kernels of one shape are batched here in fp32.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

_QUINTIC = (3.4445, -4.7750, 2.0315)
_ADAM_RMS = 0.2


def _orthogonalise(matrices: Tensor) -> Tensor:
    """Push the singular values of (N, rows, columns) towards 1 by Newton-Schulz steps."""
    if matrices.shape[1] > matrices.shape[2]:
        return _orthogonalise(matrices.mT).mT
    linear, cubic, quintic = _QUINTIC
    x = matrices / matrices.norm(dim=(1, 2), keepdim=True).clamp(min=1e-20)
    for _ in range(5):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic), x, beta=linear)
    return x


class Muon(torch.optim.Optimizer):
    """Orthogonalised Nesterov momentum, scaled so that `lr` means what it does for Adam. A vector is one column."""

    def __init__(self, params: Iterable[Tensor] | Iterable[dict[str, Any]], lr: float, momentum: float = 0.9) -> None:
        super().__init__(params, {"lr": lr, "momentum": momentum})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        loss = closure() if closure else None
        for group in self.param_groups:
            by_shape = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    by_shape[parameter.shape].append(parameter)
            for parameters in by_shape.values():
                self._update(parameters, group["lr"], group["momentum"])
        return loss

    @torch.no_grad()
    def _update(self, parameters: list[Any], lr: float, momentum: float) -> None:
        directions = []
        for parameter in parameters:
            state = self.state[parameter]
            if not state:
                state["momentum"] = torch.zeros_like(parameter)
            directions.append(parameter.grad.lerp(state["momentum"].lerp_(parameter.grad, 1 - momentum), momentum))
        stacked = torch.stack(directions)
        matrices = stacked.reshape(len(parameters), stacked.shape[1] if stacked.ndim > 1 else 1, -1)
        with torch.autocast(stacked.device.type, enabled=False):
            updates = _orthogonalise(matrices).reshape(stacked.shape)
        for parameter, update in zip(parameters, updates, strict=True):
            parameter.sub_(update, alpha=lr * _ADAM_RMS * math.sqrt(max(matrices.shape[1:])))
