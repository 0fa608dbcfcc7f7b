"""Supervision by ground truth."""

from typing import Literal

import torch.nn.functional as F
from torch import Tensor

from rawvid.batch import Batch, Needs
from rawvid.losses.objective import Network, Objective
from rawvid.losses.weighting import weighted_l2


class Supervised(Objective):
    """|| net(noisy window) - clean frame ||. L2 by default, as PSNR is the score.

    `log` takes the logarithm of each sample's L2 loss, so that samples weigh alike over a wide range of noise.
    `weighted` divides each pixel's by the fitted noise variance, as the newer self-supervised objectives do.
    """

    needs = Needs(clean=True)

    def __init__(self, norm: Literal["l2", "l1", "log", "weighted"] = "l2") -> None:
        super().__init__()
        self.norm, self.needs = norm, Needs(clean=True, noise_model=norm == "weighted")

    def forward(self, net: Network, batch: Batch) -> dict[str, Tensor]:
        if self.norm == "weighted":
            return {"weighted": weighted_l2(net(batch.noisy), batch.clean, batch.noise_model)}
        if self.norm == "log":
            return {"log": (net(batch.noisy) - batch.clean).square().mean((1, 2, 3)).add(1e-8).log().mean()}
        distance = F.mse_loss if self.norm == "l2" else F.l1_loss
        return {self.norm: distance(net(batch.noisy), batch.clean)}
