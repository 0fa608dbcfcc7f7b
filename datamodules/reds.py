"""REDS (Nah et al., 2019), unprocessed to raw."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
import torch
from pydantic import Field

from rawvid.datamodules.calibration import FlatFieldFit, NoiseFit
from rawvid.datamodules.discovery import add_frame, find, in_sequence
from rawvid.datamodules.footage import Footage, Storage
from rawvid.datamodules.frames import Clip, Frames, Split, read_rgb
from rawvid.files import seed_from
from rawvid.plugins import Plugin
from rawvid.sensor.bayer import mosaic
from rawvid.sensor.description import Sensor
from rawvid.sensor.noise import NoiseModel
from rawvid.sensor.unprocess import draw_gains, unprocess

_FILES = r"(?P<split>train|val)_(?P<kind>orig|sharp)(?:_part\d+)?/(?P<sequence>\d{3})/(?P<frame>\d+)\.png"
_TRAINING_SEQUENCES = 240
_CFA = "RGGB"
_WHITE = 65535


@dataclass(frozen=True)
class _Unprocess:
    """Decodes to a mosaic. Gains depend on the sequence alone; dither and noise on the frame too."""

    sequence: str
    colour_matrix: int
    noise_identity: Any = None
    noise: NoiseModel | None = field(default=None, repr=False)

    def __call__(self, path: Path, index: int) -> np.ndarray:
        generator = torch.Generator().manual_seed(seed_from(self.sequence, index))
        srgb = torch.from_numpy(read_rgb(path).transpose(2, 0, 1).astype(np.float32, order="C")) / 257
        raw = mosaic(unprocess(srgb, draw_gains(seed_from(self.sequence)), self.colour_matrix, generator), _CFA)[0]
        if self.noise:
            return self.noise(raw, generator).half().numpy()
        return (raw * _WHITE).round().numpy().astype(np.uint16)


class REDSUnprocessed(Footage):
    """Training sequences come from REDS's train split and test sequences from its val split.

    Args:
        noise: a simulated camera, which records each frame's noise once. Without it there are only clean frames.
        fps: 120 reads one frame in three of `*_orig`; 24 reads all of `*_sharp`. By default 120 where present.
        colour_matrix: which of the four DND cameras.
    """

    title = "REDS"
    source = (
        "train_orig_part*.zip and val_orig_part*.zip (or train_sharp.zip and val_sharp.zip) from "
        "https://seungjunnah.github.io/Datasets/reds.html"
    )

    def __init__(
        self,
        root: Path | str,
        noise: str | dict[str, Any] | None = None,
        fps: Literal[24, 120] | None = None,
        colour_matrix: Annotated[int, Field(ge=0, le=3)] = 1,
        storage: Storage | None = None,
    ) -> None:
        super().__init__(root, storage)
        self.noise = Plugin(noise, NoiseModel, "noise_models") if noise else None
        self.fps, self.colour_matrix = fps, colour_matrix

    def discover(self) -> dict[Split, list[Clip]]:
        kinds: dict[str, dict[str, dict[int, Path]]] = defaultdict(lambda: defaultdict(dict))
        for path, match in find(self.root, _FILES):
            split, number = match["split"].lower(), int(match["sequence"])
            if number >= _TRAINING_SEQUENCES:  # BasicSR moves val into train, numbered from 240
                split, number = "val", number - _TRAINING_SEQUENCES
            add_frame(kinds[match["kind"].lower()][f"{split}/{number:03}"], int(match["frame"]), path)
        fast = self.fps == 120 or (self.fps is None and "orig" in kinds)
        clips: dict[str, list[Clip]] = {"train": [], "val": []}
        for name, frames in sorted(kinds["orig" if fast else "sharp"].items()):
            files = in_sequence(frames)
            clips[name.split("/")[0]].append(self._clip(name, files[::3][: max(1, len(files) // 3)] if fast else files))
        kept = len(clips["train"]) - (len(clips["train"]) > 4) - (len(clips["train"]) > 60)
        return {"train": clips["train"][:kept], "val": clips["train"][kept:], "test": clips["val"]}

    def _clip(self, name: str, files: tuple[Path, ...]) -> Clip:
        red, green, blue = draw_gains(seed_from(name))
        balance = (green / red, 1.0, green / blue)
        clean = Frames(files, Sensor(_CFA, white=_WHITE, white_balance=balance), _Unprocess(name, self.colour_matrix))
        if not self.noise:
            return Clip(name, clean=clean)
        camera = _Unprocess(name, self.colour_matrix, self.noise.identity, self.noise.build())
        return Clip(name, Frames(files, Sensor(_CFA, white_balance=balance), camera), clean)

    def noise_fit(self, split: Split = "train") -> NoiseFit:
        if not self.noise:
            return super().noise_fit(split)
        return FlatFieldFit(self.storage.cache, self.name, self.noise.build(), self.noise.identity)
