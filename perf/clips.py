"""Real clean clips, cut into small sequences and laid out as REDS and SIDD are, with synthetic noise.

`python -m perf.clips CLIPS OUT` writes them for `rawvid run --data OUT`.
"""

import sys
from itertools import product
from pathlib import Path

import numpy as np

from rawvid.datamodules.frames import read_rgb, spread
from rawvid.datamodules.sample.writers import write_png, write_sidd_instance
from rawvid.datamodules.sidd_static import PIXEL_ISO_800
from rawvid.errors import RawvidError

_ROWS, _COLUMNS = 176, 208
_FEWEST_FRAMES = 5
_SPLITS = {"train": (4, 16), "val": (2, 8)}
"""Sequences from each clip, and the most frames in one."""


def find_clips(folder: Path) -> list[list[Path]]:
    """Each folder of PNG frames that are large enough, the longest first."""
    if not folder.is_dir():
        raise RawvidError(f"{folder}: there is no such folder. Check the path.")
    folders = (sorted(parent.glob("*.png")) for parent in sorted({path.parent for path in folder.rglob("*.png")}))
    clips = [files for files in folders if len(files) >= _FEWEST_FRAMES and all(path.stem.isdigit() for path in files)]
    clips = [files for files in clips if min(np.subtract(read_rgb(files[0]).shape[:2], (_ROWS, _COLUMNS))) >= 0]
    if len(clips) < 2:
        raise RawvidError(
            f"{folder}: needs two clips, one to train on and one to test on. Give each a folder of "
            f"{_FEWEST_FRAMES} or more numbered PNG frames, of {_COLUMNS}x{_ROWS} or more."
        )
    return sorted(clips, key=len, reverse=True)


def _sequences(files: list[Path], count: int) -> list[np.ndarray]:
    frames = np.stack([read_rgb(path) for path in files]) / np.float32(65535)
    tops, lefts = range(0, frames.shape[1] - _ROWS + 1, _ROWS), range(0, frames.shape[2] - _COLUMNS + 1, _COLUMNS)
    tiles = [frames[:, top : top + _ROWS, left : left + _COLUMNS] for top, left in product(tops, lefts)]
    return [tiles[place] for place in spread(len(tiles), count)]


def write_datasets(folder: Path, root: Path) -> None:
    """Every second clip is kept for testing. A SIDD instance is one frame, held still."""
    clips, stills = find_clips(folder), {}
    for place, (split, (count, length)) in enumerate(_SPLITS.items()):
        sequences = [frames for files in clips[place::2] for frames in _sequences(files[:length], count)]
        for number, frames in enumerate(sequences):
            for index, frame in enumerate(frames):
                write_png(root / f"REDS/{split}_sharp/{number:03}/{index:08}.png", frame)
        stills[split] = [frames[0] for frames in sequences]
    for split, names in (("train", PIXEL_ISO_800[:-2]), ("val", PIXEL_ISO_800[-2:])):
        for number, name in enumerate(names):
            still = stills[split][number * len(stills[split]) // len(names)]
            write_sidd_instance(root / "SIDD", name, still, _SPLITS[split][1])


if __name__ == "__main__":
    write_datasets(*map(Path, sys.argv[1:3]))
