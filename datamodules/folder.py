"""A user's own footage, which has no ground truth."""

import re
import sys
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from rawvid.datamodules.camera import Camera
from rawvid.datamodules.footage import Footage, Splits
from rawvid.datamodules.frames import Clip, Decoder, Frames, Split, spread
from rawvid.datamodules.recordings import Recording, find_recordings
from rawvid.errors import RawvidError

FEWEST_ROWS = 100
ROLE = re.compile(r"(?<![a-z])(noisy|clean|gt)(?![a-z])", re.IGNORECASE)
"""The word in a path that tells a noisy clip from its ground truth."""
_BANDS: tuple[tuple[Split, str, float, float], ...] = (
    ("train", "top", 0, 0.38),
    ("test", "middle", 0.38, 0.62),
    ("train", "bottom", 0.62, 1),
)


@dataclass(frozen=True)
class _ReadPart:
    whole: Decoder
    first: int
    rows: tuple[int, int]
    channel: int | None

    def __call__(self, path: Path, index: int) -> np.ndarray:
        part = self.whole(path, self.first + index)[slice(*self.rows)]
        return part if self.channel is None else part[..., self.channel]


@dataclass(frozen=True)
class Part:
    """Some of a recording's frames and rows, and perhaps one of its channels."""

    run: range
    rows: tuple[int, int]
    channel: int | None

    def of(self, whole: Frames) -> Frames:
        sensor = whole.sensor if self.channel is None else replace(whole.sensor, channels=1)
        decoder = _ReadPart(whole.decoder, self.run.start, self.rows, self.channel)
        return Frames(whole.files[self.run.start : self.run.stop], sensor, decoder)


def excerpts(recordings: list[Recording], frames: int | None, most: int | None) -> list[tuple[Recording, range]]:
    """At most `most` runs of up to `frames` frames, spread evenly over the footage."""
    runs = []
    for recording in recordings:
        length = min(recording.shape[0], frames or recording.shape[0])
        runs += [
            (recording, range(start, start + length)) for start in range(0, recording.shape[0] - length + 1, length)
        ]
    return [runs[place] for place in spread(len(runs), most or len(runs))]


def without_band(name: str) -> str:
    """What the names of clips share that are bands of the same frames."""
    return re.sub(rf", (?:{'|'.join(band for _, band, _, _ in _BANDS)})(, [RGB])?$", r"\1", name)


class Folder(Footage):
    """Camera raw, TIFF, PNG, .npy, HDF5 or video files; Bayer, grey or RGB.

    The middle quarter of each frame's rows is the test split, so even one short clip has both.

    Args:
        cfa, black, white, dataset, white_balance, axes, sequence, size, dtype, rgb: what the
            files and camera.yaml do not say.
    """

    title = "Own footage"
    takes_any_files = True
    source = "or copy frames into it."

    def __init__(
        self,
        root: Path | str,
        cfa: str | None = None,
        black: float | None = None,
        white: float | None = None,
        dataset: str | None = None,
        white_balance: tuple[float, float, float] | None = None,
        axes: str | None = None,
        sequence: int | str | None = None,
        size: str | None = None,
        dtype: str | None = None,
        rgb: bool | None = None,
    ) -> None:
        super().__init__(root)
        given: dict[str, Any] = {"cfa": cfa, "black": black, "white": white, "dataset": dataset}
        given |= {"axes": axes, "sequence": sequence, "size": size, "dtype": dtype, "rgb": rgb}
        self.camera = Camera.checked(given | {"white_balance": white_balance}, "The camera")
        self.by_channel = False
        """Serve each channel of RGB as a grey clip."""

    @classmethod
    def of(cls, recordings: list[Recording], by_channel: bool) -> "Folder":
        """Of clips that were found already."""
        folder = cls(recordings[0].frames.files[0].parent)
        folder.recordings, folder.by_channel = recordings, by_channel
        return folder

    @cached_property
    def recordings(self) -> list[Recording]:
        found = find_recordings(self.root, self.camera)
        roles = {word.lower() for recording in found for word in ROLE.findall(recording.name)}
        if "noisy" in roles and len(roles) > 1:
            print(
                f"rawvid: every clip in {self.root} is taken to be noisy. For ground truth, add camera=paired.",
                file=sys.stderr,
            )
        return found

    @property
    def largest_crop(self) -> int:
        side = min(min(int(_BANDS[0][3] * height), width) for height, width in (r.size for r in self.recordings))
        return (side - 2) // 2 * 2

    def _require_one_kind(self) -> None:
        first = self.recordings[0]
        for other in self.recordings:
            kinds = [
                (recording.frames.sensor.channels, bool(recording.frames.sensor.cfa)) for recording in (first, other)
            ]
            if kinds[0] != kinds[1]:
                raise RawvidError(
                    f"{other.frames.files[0]} and {first.frames.files[0]} are not both Bayer, grey or RGB. "
                    "Train on one camera's footage at a time."
                )
            if other.size[0] < FEWEST_ROWS:
                raise RawvidError(
                    f"{other.frames.files[0]}: training needs {FEWEST_ROWS} rows or more. Give larger frames."
                )

    def discover(self) -> Splits:
        return {split: self.subset(split, None, None) for split in ("train", "test")}

    def recordings_of(self, split: Split) -> list[Recording]:
        return self.recordings

    def bands_of(self, split: Split) -> list[tuple[str, float, float]]:
        """Each one's name, and where it starts and stops as a share of the rows."""
        return [(name, start, stop) for band_split, name, start, stop in _BANDS if band_split == split]

    def clip(self, name: str, recording: Recording, part: Part) -> Clip:
        return Clip(name, part.of(recording.frames))

    def subset(self, split: Split, clips: int | None, frames: int | None) -> list[Clip]:
        """Runs of frames from all over the footage, not just from its start."""
        self._require_one_kind()
        channels = [0, 1, 2] if self.by_channel and self.recordings[0].shape[1] == 3 else [None]
        runs, parts = excerpts(self.recordings_of(split), frames, clips and max(1, clips // (2 * len(channels)))), []
        for (recording, run), (band, start, stop), channel in product(runs, self.bands_of(split), channels):
            height = recording.size[0]
            rows = int(start * height) // 2 * 2, int(stop * height) // 2 * 2
            name = f"{recording.name}, frames {run.start}-{run.stop - 1}, {band}"
            name += "" if channel is None else f", {'RGB'[channel]}"
            parts.append(self.clip(name, recording, Part(run, rows, channel)))
        return parts
