"""REDS (Nah et al., 2019), unprocessed to raw."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any, Literal, cast

import numpy as np
import torch
from pydantic import Field

from rawvid.datamodules.discovery import add_frame, find, in_sequence, require_whole
from rawvid.datamodules.footage import Footage, Splits, counted
from rawvid.datamodules.frames import Clip, Decoder, Frames, read_rgb
from rawvid.files import seed_from
from rawvid.plugins import Plugin
from rawvid.sensor.bayer import mosaic
from rawvid.sensor.description import Sensor
from rawvid.sensor.noise import NoiseModel
from rawvid.sensor.unprocess import draw_gains, unprocess

_FILES = r"(?P<split>train|val)_(?P<kind>orig|sharp)(?:_part\d+)?/(?P<sequence>\d{3})/(?P<frame>\d+)\.png"
_TRAINING_SEQUENCES, _VAL_SEQUENCES = 240, 30
_CFA = "RGGB"
_WHITE = 65535
Colours = Literal["mosaic", "grey", "rgb"]


@dataclass(frozen=True)
class _Unprocess:
    """Decodes to a mosaic, its green alone, or the picture as it is.

    Gains depend on the sequence alone; dither and noise on the frame too.
    """

    sequence: str
    colour_matrix: int
    colours: Colours
    source: Decoder | None
    """Of 16-bit sRGB, if the files are not plain pictures."""
    noise: NoiseModel | None = None

    def __call__(self, path: Path, index: int) -> np.ndarray:
        generator = torch.Generator().manual_seed(seed_from(self.sequence, index))
        picture = (self.source or read_rgb)(path, index)
        srgb = torch.from_numpy(picture.transpose(2, 0, 1).astype(np.float32, order="C")) / 257
        if self.colours == "rgb":
            raw = srgb.permute(1, 2, 0) / 255
        else:
            linear = unprocess(srgb, draw_gains(seed_from(self.sequence)), self.colour_matrix, generator)
            raw = mosaic(linear, _CFA)[0] if self.colours == "mosaic" else linear[1]
        if self.noise:
            return self.noise(raw, generator).half().numpy()
        return (raw * _WHITE).round().numpy().astype(np.uint16)


class REDSUnprocessed(Footage):
    """Training sequences come from REDS's train split and test sequences from its val split.

    Args:
        noise: a simulated camera, which records each frame's noise once. Without it there are only clean frames.
        fps: 120 reads one frame in three of `*_orig`; 24 reads all of `*_sharp`. By default the larger.
        colour_matrix: which of the four DND cameras.
        colours: a mosaic, its green alone, or the sRGB picture as it is.
    """

    title = "REDS"
    source = (
        "train_orig_part*.zip and val_orig_part*.zip (or both train_sharp.zip and val_sharp.zip) from "
        "https://seungjunnah.github.io/Datasets/reds.html"
    )

    def __init__(
        self,
        root: Path | str,
        noise: Any = None,
        fps: Literal[24, 120] | None = None,
        colour_matrix: Annotated[int, Field(ge=0, le=3)] = 1,
        colours: Colours = "mosaic",
    ) -> None:
        super().__init__(root)
        self.simulated_noise = Plugin(noise, NoiseModel, "noise_models") if noise else None
        self.fps, self.colour_matrix, self.colours = fps, colour_matrix, colours

    def in_colours_of(self, sensor: Sensor) -> "REDSUnprocessed":
        if sensor.cfa:
            return self
        noise, colours = self.simulated_noise, "rgb" if sensor.channels == 3 else "grey"
        return REDSUnprocessed(
            self.root, noise and noise.settings, self.fps, self.colour_matrix, cast(Colours, colours)
        )

    def simulate(self, clean: Splits) -> Splits:
        return {
            split: [self._clip(clip.name, clip.frames.files, clip.frames.decoder) for clip in clips]
            for split, clips in clean.items()
        }

    def discover(self) -> Splits:
        kinds: dict[str, dict[str, dict[int, Path]]] = defaultdict(lambda: defaultdict(dict))
        for path, match in find(self.root, _FILES):
            split, number = match["split"].lower(), int(match["sequence"])
            if number >= _TRAINING_SEQUENCES:  # BasicSR moves val into train, numbered from 240
                split, number = "val", number - _TRAINING_SEQUENCES
            add_frame(kinds[match["kind"].lower()][f"{split}/{number:03}"], int(match["frame"]), path)
        # One stray part of the 120 fps edition must not hide a whole 24 fps download.
        fast = self.fps == 120 if self.fps else len(kinds["orig"]) >= len(kinds["sharp"])
        clips: dict[str, list[Clip]] = {"train": [], "val": []}
        sequences = kinds["orig" if fast else "sharp"]
        for split in clips:
            require_whole([frames for name, frames in sequences.items() if name.startswith(split)])
        for name, frames in sorted(sequences.items()):
            files = in_sequence(frames)
            clips[name.split("/")[0]].append(self._clip(name, files[::3][: max(1, len(files) // 3)] if fast else files))
        kept = len(clips["train"]) - (len(clips["train"]) > 4) - (len(clips["train"]) > 60)
        return {"train": clips["train"][:kept], "val": clips["train"][kept:], "test": clips["val"]}

    def departures(self) -> list[str]:
        found = self.found
        lengths = {len(clip.frames.files) for clips in found.values() for clip in clips}
        sharp = any(
            "_sharp" in clip.frames.files[0].parent.parent.name.lower() for clips in found.values() for clip in clips
        )
        return [
            *counted("REDS", len(found["train"]) + len(found["val"]), _TRAINING_SEQUENCES, "train sequences"),
            *counted("REDS", len(found["test"]), _VAL_SEQUENCES, "val sequences"),
            *counted("REDS", min(lengths, default=0), 100 if sharp else 166, "frames in its shortest sequence"),
            *["REDS is the 24 fps edition, not the 120 fps one"] * sharp,
        ]

    def _clip(self, name: str, files: Sequence[Path], source: Decoder | None = None) -> Clip:
        red, green, blue = draw_gains(seed_from(name))
        balance = (green / red, 1.0, green / blue)
        sensor = (
            Sensor(_CFA, white_balance=balance)
            if self.colours == "mosaic"
            else Sensor(channels=3 if self.colours == "rgb" else 1)
        )
        decoder = _Unprocess(name, self.colour_matrix, self.colours, source)
        clean = Frames(files, replace(sensor, white=_WHITE), decoder)
        if not (noise := self.simulated_noise):
            return Clip(name, clean=clean)
        camera = replace(decoder, noise=noise.build())
        return Clip(name, Frames(files, sensor, camera), clean)
