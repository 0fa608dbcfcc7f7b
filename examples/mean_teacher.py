"""A loss with an averaged teacher and a ramp (after Tarvainen and Valpola, 2017), as a one-file rawvid plugin."""

import copy

import torch
import torch.nn.functional as F
from torch import Tensor

from rawvid import Backbone, Batch, Needs, Network, Objective


class MeanTeacher(Objective):
    """The blind-spot loss, plus a growing pull towards a running average of the network. The average denoises."""

    needs = Needs(blind_spot=True)
    assumes = ("independent pixels",)

    def __init__(self, decay: float = 0.9, weight: float = 1.0, ramp: float = 0.3) -> None:
        super().__init__()
        self.decay, self.weight, self.ramp = decay, weight, ramp

    def setup(self, net: Backbone) -> None:
        self.teacher = copy.deepcopy(net).requires_grad_(False)

    def forward(self, net: Network, batch: Batch) -> dict[str, Tensor]:
        output = net(batch.noisy)
        with torch.no_grad():
            taught = self.teacher(batch.noisy)
        strength = self.weight * min(1.0, batch.progress / self.ramp)
        return {"l2": F.mse_loss(output, batch.frame(0)), "teacher": strength * F.mse_loss(output, taught)}

    def after_step(self, net: Backbone, progress: float) -> None:
        for average, current in zip(self.teacher.parameters(), net.parameters(), strict=True):
            average.lerp_(current, 1 - self.decay)

    def predict(self, net: Network, frames: Tensor) -> Tensor:
        return self.teacher(frames)
