"""The one training dataset: random crops of a few neighbouring frames."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import Dataset

from rawvid.batch import Needs
from rawvid.datamodules.pipeline.store import FrameStore
from rawvid.errors import RawvidError
from rawvid.sensor.bayer import phase
from rawvid.sensor.flow import full_resolution


@dataclass
class CropDataset(Dataset[dict[str, Any]]):
    """Sample i depends on `seed` and i alone. Whatever the flips, every crop has the pattern `cfa`."""

    inputs: FrameStore
    needs: Needs
    window: int
    cfa: str | None
    crop: int
    seed: int
    clean: FrameStore | None = None
    motions: Sequence[FrameStore] = ()
    stride: int = 1
    """Between the frames that can be a sample's centre."""

    def __post_init__(self) -> None:
        self.offsets, self.span = self.needs.frame_offsets(self.window), self.needs.span(self.window)
        for number, clip in enumerate(self.inputs.clips):
            # A mosaic needs a spare row and column to land on the right phase.
            if min(clip.shape[2:]) < self.crop + bool(self.cfa):
                raise RawvidError(
                    f"{clip.name}: its {clip.shape[3]}x{clip.shape[2]} frames are too small for crops of "
                    f"{self.crop}. Lower train.crop."
                )
            if self.clean:
                require_same_size(self.inputs, self.clean, number)
        self._ends = np.cumsum([self._centres(clip.shape[0]) for clip in self.inputs.clips])

    def _centres(self, length: int) -> int:
        return max(1, -(-(length - sum(self.span)) // self.stride))

    def __getitem__(self, index: int) -> dict[str, Any]:
        random = np.random.default_rng([self.seed, index])
        clip = int(self._ends.searchsorted(random.integers(self._ends[-1]), side="right"))
        info = self.inputs.clips[clip]
        entry = int(random.integers(self._centres(info.shape[0])))
        frame = entry * self.stride + self.span[0]
        flips = random.integers(2, size=2).tolist()
        parities = phase(info.sensor.cfa, self.cfa) if info.sensor.cfa and self.cfa else None
        spans = []
        for axis, size in enumerate(info.shape[2:]):
            # A flip of an even crop swaps the phase, so start one further along.
            first, step = (parities[axis] ^ flips[axis], 2) if parities else (0, 1)
            start = first + step * int(random.integers((size - self.crop - first) // step + 1))
            spans.append(slice(start, start + self.crop))
        sample = {"inputs": self.inputs.read(clip, [frame + offset for offset in self.offsets], *spans)}
        if self.clean:
            sample["clean"] = self.clean.read(clip, [frame + offset for offset in self.needs.clean_offsets], *spans)
        if self.motions:
            motion = torch.stack([self._motion(store, clip, entry, *spans) for store in self.motions])
            sample["motion"] = motion * motion.new_tensor([1 - 2 * flips[1], 1 - 2 * flips[0], 1]).view(3, 1, 1)
        axes = [axis for axis, flip in zip((-2, -1), flips, strict=True) if flip]
        sample = {name: x.flip(axes) for name, x in sample.items()}
        # Raw rows and columns differ in their noise, so only pictures are transposed.
        if info.sensor.channels == 3 and not self.motions and random.integers(2):
            sample = {name: x.mT.contiguous() for name, x in sample.items()}
        return {**sample, "index": index, "seed": int(random.integers(2**62))}

    def _motion(self, store: FrameStore, clip: int, entry: int, rows: slice, columns: slice) -> Tensor:
        halves = (slice(span.start // 2, (span.stop + 1) // 2) for span in (rows, columns))
        motion = full_resolution(store.read(clip, [entry], *halves)[0])
        return motion[:, rows.start % 2 :, columns.start % 2 :][:, : self.crop, : self.crop]


def require_same_size(noisy: FrameStore, other: FrameStore, clip: int) -> None:
    expected, found = noisy.clips[clip], other.clips[clip]
    if expected.shape[1:] != found.shape[1:]:
        raise RawvidError(
            f"{expected.name}: the noisy frames are {expected.shape[3]}x{expected.shape[2]}, but those to compare "
            f"them with are {found.shape[3]}x{found.shape[2]}. Replace the files of the wrong size."
        )
