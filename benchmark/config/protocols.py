"""Named ways to score. Each averages over a sequence's frames, then over sequences."""

from dataclasses import dataclass, replace
from typing import Any

from torch import Tensor
from torchmetrics import Metric

from rawvid.errors import RawvidError, suggest
from rawvid.models.inference import Inference
from rawvid.models.padding import Edges
from rawvid.sensor.description import Sensor
from rawvid.sensor.metrics import PSNR, SSIM, SsimName


@dataclass(frozen=True)
class Protocol:
    name: str
    description: str
    ssim: SsimName = "gaussian"
    matlab_ssim: bool = False
    temporal: bool = True
    held_out: bool = False
    edges: Edges | None = None
    """In place of the backbone's own."""
    guarded: bool = False
    """With all that `denoise` adds to a network's output."""
    clip_input: bool = False
    whole_dn: bool = False
    scenes: tuple[int, ...] = ()
    """All of the test split if empty."""
    camera: dict[str, Any] | None = None
    """The dataset that has those scenes, with any arguments that must keep their defaults."""

    @property
    def inference(self) -> Inference:
        return Inference(self.edges, keep_levels=self.guarded)

    @property
    def inference_identity(self) -> Any:
        """What decides the denoised frames. A name or a description does not."""
        return [self.edges, self.guarded, self.clip_input]

    @property
    def scoring_identity(self) -> Any:
        return [self.ssim, self.matlab_ssim, self.temporal, self.whole_dn]

    def for_training(self) -> "Protocol":
        return replace(self, edges=None, guarded=False, clip_input=False)

    def metrics(self) -> dict[str, Metric]:
        return {"psnr": PSNR(), "ssim": SSIM(self.ssim)} | ({"ssim_matlab": SSIM("matlab")} if self.matlab_ssim else {})

    def require_camera(self, camera: dict[str, Any], stands_in: bool) -> None:
        if self.camera and (stands_in or any(camera.get(key, value) != value for key, value in self.camera.items())):
            raise RawvidError(f"The {self.name} protocol is for the download {self.camera}. Use it with crvd.")

    def adjust_input(self, frames: Tensor) -> Tensor:
        return frames.clamp_(min=0) if self.clip_input else frames

    def adjust_output(self, frame: Tensor, sensor: Sensor) -> Tensor:
        frame, span = frame.clamp(0, 1), sensor.white - sensor.black
        # The allowance keeps a value that is a whole DN already from dropping one through rounding.
        return (frame * span + 1e-3).floor() / span if self.whole_dn else frame


_HELD_OUT = (
    "Held-out PSNR estimates the output's PSNR against a noisy frame that the denoiser did not see. That frame's "
    "noise shrinks all differences, but keeps their order."
)
PROTOCOLS = {
    protocol.name: protocol
    for protocol in (
        Protocol(
            "raw",
            "PSNR of each frame with peak 1 and output clipped to [0, 1]. SSIM: Gaussian 11x11 on each Bayer plane. "
            "Windows are mirrored at a clip's ends.",
        ),
        Protocol(
            "delivered",
            "As raw, but of what `rawvid denoise --float` writes in fp32, with its safeguards and noise estimate.",
            guarded=True,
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
            camera={"class": "crvd", "realisation": 0},
        ),
        Protocol(
            "held_out",
            f"{_HELD_OUT} Any other score is as in raw.",
            held_out=True,
        ),
        Protocol(
            "held_out_delivered",
            f"{_HELD_OUT} All scores are taken with `rawvid denoise`'s safeguards. These lift weak "
            "methods the most; `--protocol held_out` scores the networks alone.",
            held_out=True,
            guarded=True,
        ),
        Protocol(
            "srgb",
            "PSNR of each picture with peak 1 and output clipped to [0, 1]. SSIM: Gaussian 11x11 on each channel. "
            "MATLAB SSIM treats RGB as a volume, as most published SIDD validation figures do.",
            matlab_ssim=True,
            temporal=False,
        ),
        Protocol(
            "gaussian",
            "The first 85 frames at most. The noise is neither clipped nor rounded, and the output is clipped to "
            "[0, 1]. PSNR of each RGB frame, averaged over frames and then over sequences. SSIM: uniform 7x7 on each "
            "channel.",
            ssim="uniform",
        ),
        Protocol(
            "cvf_sid",
            "As srgb, but SSIM as in CVF-SID's validation code: uniform 7x7 on each channel, with a data range of 2. "
            "Its published benchmark and DND figures come from those datasets' servers, by other definitions.",
            ssim="uniform_range2",
            matlab_ssim=True,
            temporal=False,
        ),
    )
}


def protocol_named(name: str) -> Protocol:
    if name.lower() not in PROTOCOLS:
        raise RawvidError(f"There is no protocol '{name}'. {suggest(name, PROTOCOLS)}")
    return PROTOCOLS[name.lower()]
