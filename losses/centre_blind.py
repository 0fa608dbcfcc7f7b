"""Blind-spot training that hides a pixel in the centre frame only."""

from torch import Tensor

from rawvid.batch import Batch, Needs
from rawvid.losses.objective import Network, Objective
from rawvid.losses.pixel_head import PixelHead, other_frames
from rawvid.losses.weighting import weighted_l2


class CentreBlind(Objective):
    """The blind-spot estimate is mixed with the same pixel in the other frames, as far as the scene holds still.

    The mixing weights are learnt with the network, against the noisy centre frame, and see no more of it.
    """

    needs = Needs(blind_spot=True, noise_model=True)
    assumes = ("independent pixels", "independent frames")
    reach = PixelHead.REACH

    def __init__(self, net_window: int = 5) -> None:
        super().__init__()
        self.log_weights = PixelHead(net_window, net_window - 1, start=-3)

    def forward(self, net: Network, batch: Batch) -> dict[str, Tensor]:
        self.log_weights.remember(batch.noise_model)
        return {"l2": weighted_l2(self.predict(net, batch.noisy), batch.frame(0), batch.noise_model)}

    def refine(self, output: Tensor, frames: Tensor) -> Tensor:
        others, usable = other_frames(frames)
        weights = self.log_weights(output, frames).exp() * usable
        return (output + (weights * others).sum(1)) / (1 + weights.sum(1))
