"""SIDD's sRGB pictures: Medium and Small for training, and the validation and benchmark blocks."""

import re
from collections import defaultdict
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np
import scipy.io

from rawvid.datamodules.discovery import add_frame, find
from rawvid.datamodules.footage import Footage, Splits, counted
from rawvid.datamodules.frames import RGB_16, Clip, Frames, read_rgb
from rawvid.datamodules.submissions import write_sidd_blocks
from rawvid.errors import RawvidError, reading
from rawvid.sensor.description import Sensor

_HOME = "https://abdokamel.github.io/sidd/"
_PUBLISHED_PICTURES, _PICTURES_TO_A_SCENE = 40, 5
"""The blocks show eight scenes, each through five cameras in a row."""


class SIDDSrgb(Footage):
    """All instances train, but for the last, which validates when there are over four."""

    title = "SIDD sRGB"
    source = f"SIDD_Medium_Srgb.zip or SIDD_Small_sRGB_Only.zip from {_HOME}"

    def departures(self) -> list[str]:
        pictures = sum(len(clip.frames.files) for clips in self.found.values() for clip in clips)
        return counted(self.name, pictures, 320, "pictures")

    def discover(self) -> Splits:
        instances: dict[str, dict[str, dict[int, Path]]] = defaultdict(lambda: defaultdict(dict))
        files = r"(?P<instance>\d{4})_[^/]+/(?:\d{4}_)?(?P<kind>noisy|gt)_srgb_(?P<frame>\d+)\.png"
        for path, match in find(self.root, files):
            # The benchmark's full pictures have the same layout, and must not be trained on.
            if not any(re.fullmatch("sidd_benchmark_data", part, re.IGNORECASE) for part in path.parts):
                add_frame(instances[match["instance"]][match["kind"].lower()], int(match["frame"]), path)
        clips = []
        for name, kinds in sorted(instances.items()):
            if lone := sorted(kinds["gt"].keys() - kinds["noisy"].keys()):
                raise RawvidError(f"{kinds['gt'][lone[0]]}: its noisy picture is missing. Unpack the download again.")
            noisy, clean = (
                Frames(tuple(path for _, path in sorted(kinds[kind].items())), RGB_16, read_rgb)
                for kind in ("noisy", "gt")
            )
            clips.append(Clip(name, noisy, clean if len(clean.files) == len(noisy.files) else None))
        kept = len(clips) - (len(clips) > 4)
        return {"train": clips[:kept], "val": clips[kept:]}


@lru_cache(maxsize=1)
def _load_blocks(path: Path, _modified: int) -> np.ndarray:
    return scipy.io.loadmat(path)[scipy.io.whosmat(path)[0][0]]


@dataclass(frozen=True)
class _Block:
    picture: int

    def __call__(self, path: Path, index: int) -> np.ndarray:
        return _load_blocks(path, path.stat().st_mtime_ns)[self.picture, index]


class SIDDBlocks(Footage):
    """A test set in which each picture's blocks are one clip. The benchmark has no public ground truth."""

    title = "SIDD blocks"
    source = f"ValidationNoisyBlocksSrgb.mat, ValidationGtBlocksSrgb.mat and BenchmarkNoisyBlocksSrgb.mat from {_HOME}"

    def __init__(self, root: Path | str, part: Literal["validation", "benchmark"] = "validation") -> None:
        super().__init__(root)
        self.part, self.name = part, f"SIDD {part} blocks"
        self.submission = write_sidd_blocks if part == "benchmark" else None

    def departures(self) -> list[str]:
        blocks = sum(len(clip.frames.files) for clip in self.found.get("test", ()))
        return counted(self.name, blocks, 1280, "blocks")

    def _file(self, kind: str) -> Path | None:
        copies: dict[int, Path] = {}
        for path, _ in find(self.root, rf"{self.part}{kind}BlocksSrgb\.mat"):
            add_frame(copies, 0, path)
        return copies.get(0)

    def discover(self) -> Splits:
        noisy, clean = self._file("Noisy"), self._file("Gt")
        if not noisy:
            return {}
        if self.part == "validation" and not clean:
            raise RawvidError(f"{noisy}: ValidationGtBlocksSrgb.mat is missing. Download it from {_HOME}")
        with reading(noisy):
            pictures, blocks, _, _, _ = scipy.io.whosmat(noisy)[0][1]

        def frames(path: Path | None, picture: int) -> Frames | None:
            return Frames((path,) * blocks, Sensor(white=255, channels=3), _Block(picture)) if path else None

        to_a_scene = _PICTURES_TO_A_SCENE if pictures == _PUBLISHED_PICTURES else 1
        return {
            "test": [
                Clip(f"{n + 1:02}", frames(noisy, n), frames(clean, n), f"scene {n // to_a_scene + 1}")
                for n in range(pictures)
            ]
        }
