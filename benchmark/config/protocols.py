"""Named ways to score. Each averages over a sequence's frames, then over sequences."""

from dataclasses import dataclass

from torch import Tensor

from rawvid.errors import RawvidError, suggest
from rawvid.models.inference import Edges
from rawvid.sensor.description import Sensor
from rawvid.sensor.metrics import SsimName


@dataclass(frozen=True)
class Protocol:
    name: str
    description: str
    ssim: SsimName = "gaussian"
    matlab_ssim: bool = False
    temporal: bool = True
    held_out: bool = False
    edges: Edges = "mirror"
    clip_input: bool = False
    whole_dn: bool = False
    scenes: tuple[int, ...] = ()
    """CRVD scenes; all of the test split if empty."""

    def adjust_input(self, frames: Tensor) -> Tensor:
        return frames.clamp_(min=0) if self.clip_input else frames

    def adjust_output(self, frame: Tensor, sensor: Sensor) -> Tensor:
        frame, span = frame.clamp(0, 1), sensor.white - sensor.black
        # The allowance keeps a value that is a whole DN already from dropping one through rounding.
        return (frame * span + 1e-3).floor() / span if self.whole_dn else frame


PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(
            "raw",
            "PSNR of each frame with peak 1 and output clipped to [0, 1]. SSIM: Gaussian 11x11 on each Bayer plane. "
            "Windows are mirrored at a clip's ends.",
        ),
        Protocol(
            "rvidenet",
            "CRVD indoor scenes 7 to 11, realisation 0. Input clipped at black, end frames repeated, output truncated "
            "to whole DN. SSIM: uniform 7x7 on each Bayer plane.",
            ssim="uniform",
            edges="repeat",
            clip_input=True,
            whole_dn=True,
            scenes=(7, 8, 9, 10, 11),
        ),
        Protocol(
            "held_out",
            "Held-out PSNR estimates the output's PSNR against a noisy frame that the denoiser did not "
            "see. That frame's noise shrinks all differences, but keeps their order. Any other score is as in raw.",
            held_out=True,
        ),
        Protocol(
            "srgb",
            "PSNR of each picture with peak 1 and output clipped to [0, 1]. SSIM: Gaussian 11x11 on each channel. "
            "MATLAB SSIM treats RGB as a volume, as the published SIDD validation figures probably do.",
            matlab_ssim=True,
            temporal=False,
        ),
    )
}


def protocol_named(name: str) -> Protocol:
    if name.lower() not in PROTOCOLS:
        raise RawvidError(f"There is no protocol '{name}'. {suggest(name, PROTOCOLS)}")
    return PROTOCOLS[name.lower()]
