"""What an objective asks of the data, and what it gets."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import torch
from torch import Tensor

from rawvid.errors import RawvidError
from rawvid.sensor.noise import NoiseModel


@dataclass(frozen=True)
class Needs:
    offsets: tuple[int, ...] | None = None
    """Noisy frames, relative to the frame t being denoised. By default the network's own window."""
    clean: bool | tuple[int, ...] = False
    """The ground truth of frame t, or of the frames at these offsets."""
    noise_model: bool = False
    """The noise model fitted to the noisy training frames, or to a simulated camera's flat fields."""
    flow_from: int | tuple[int, ...] | None = None
    """Optical flow and its mask, on the grid of this offset, or of each of these, and pointing into frame t."""
    blind_spot: bool = False
    """A network that cannot see the pixel it predicts."""

    def frame_offsets(self, window: int) -> tuple[int, ...]:
        return tuple(self.offsets or range(-(window // 2), window // 2 + 1))

    @property
    def clean_offsets(self) -> tuple[int, ...]:
        return (0,) if self.clean is True else tuple(self.clean or ())

    @property
    def flow_offsets(self) -> tuple[int, ...]:
        return (self.flow_from,) if isinstance(self.flow_from, int) else tuple(self.flow_from or ())

    def serve(self, clean: Tensor | None, motion: Tensor | None, noise_model: NoiseModel | None) -> dict[str, Any]:
        """What a `Batch` holds beside the noisy frames, from `clean` (B, K, C, H, W) and `motion` (B, K, 3, H, W).

        The axis of offsets is dropped where no tuple asked for it.
        """
        served: dict[str, Any] = {"noise_model": noise_model} if self.noise_model else {}
        if clean is not None:
            served["clean"] = clean[:, 0] if self.clean is True else clean
        if motion is not None:
            motion = motion[:, 0] if isinstance(self.flow_from, int) else motion
            served["flow"], served["mask"] = motion.split([2, 1], -3)
        return served

    def span(self, window: int) -> tuple[int, int]:
        """How many frames a sample needs before and after t."""
        used = [0, *self.clean_offsets, *self.flow_offsets, *self.frame_offsets(window)]
        return -min(used), max(used)


def per_sample(seeds: list[int], x: Tensor, draw: Callable[[Tensor, torch.Generator], Tensor]) -> Tensor:
    """Stack `draw(sample, generator)` over a batch, each sample with the generator of its own seed."""
    generator = torch.Generator(x.device)
    return torch.stack([draw(sample, generator.manual_seed(seed)) for sample, seed in zip(x, seeds, strict=True)])


@dataclass
class Batch:
    """Crops on the training device, normalised so that black is 0 and white is 1.

    It holds what `Needs` declared and nothing more.
    """

    noisy: Tensor
    """(B, len(offsets), C, H, W)."""
    offsets: tuple[int, ...]
    cfa: str | None
    """The Bayer pattern of every crop, such as "RGGB"; None for grey or RGB."""
    indices: list[int]
    """Each sample's place in the whole training run, whatever the number of processes."""
    seeds: list[int]
    served: dict[str, Any] = field(default_factory=dict)
    progress: float = 0.0
    """The share of this training's steps that are done."""

    def frames(self, *offsets: int) -> Tensor:
        """The noisy frames at these offsets: (B, len(offsets), C, H, W)."""
        return torch.stack([self.frame(offset) for offset in offsets], 1)

    def frame(self, offset: int = 0) -> Tensor:
        """One noisy frame: (B, C, H, W)."""
        if offset not in self.offsets:
            raise RawvidError(f"The objective read frame offset {offset} without declaring it in Needs(offsets=...).")
        return self.noisy[:, self.offsets.index(offset)]

    def random(self, x: Tensor, draw: Callable[[Tensor, torch.Generator], Tensor]) -> Tensor:
        """Stack `draw(sample, generator)` over `x`. Unlike `torch.rand`, it does not depend on the devices used."""
        self.seeds = [(seed * 6364136223846793005 + 1) % 2**63 for seed in self.seeds]
        return per_sample(self.seeds, x, draw)

    def to(self, device: torch.device) -> "Batch":
        served = {name: x.to(device) if isinstance(x, Tensor) else x for name, x in self.served.items()}
        return replace(self, noisy=self.noisy.to(device), served=served)

    def _declared(self, name: str, declaration: str) -> Any:
        if name not in self.served:
            raise RawvidError(f"The objective read batch.{name} without declaring Needs({declaration}).")
        return self.served[name]

    @property
    def clean(self) -> Tensor:
        """(B, C, H, W), or (B, K, C, H, W) for a tuple of K offsets."""
        return self._declared("clean", "clean=True")

    @property
    def noise_model(self) -> NoiseModel:
        return self._declared("noise_model", "noise_model=True")

    @property
    def flow(self) -> Tensor:
        """(B, 2, H, W), or (B, K, 2, H, W) for a tuple of K offsets: x then y, in pixels."""
        return self._declared("flow", "flow_from=...")

    @property
    def mask(self) -> Tensor:
        """(B, 1, H, W), or (B, K, 1, H, W): 1 where the flow can be trusted."""
        return self._declared("mask", "flow_from=...")
