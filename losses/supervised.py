"""Supervision by ground truth."""

from typing import Literal

import torch.nn.functional as F
from torch import Tensor

from rawvid.batch import Batch, Needs
from rawvid.losses.objective import Network, Objective


class Supervised(Objective):
    """|| net(noisy window) - clean frame ||. L2 by default, as PSNR is the score."""

    needs = Needs(clean=True)

    def __init__(self, norm: Literal["l2", "l1"] = "l2") -> None:
        super().__init__()
        self.norm = norm

    def forward(self, net: Network, batch: Batch) -> dict[str, Tensor]:
        distance = F.mse_loss if self.norm == "l2" else F.l1_loss
        return {self.norm: distance(net(batch.noisy), batch.clean)}
