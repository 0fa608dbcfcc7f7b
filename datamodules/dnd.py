"""The Darmstadt Noise Dataset (Plötz and Roth, 2017), in sRGB."""

from dataclasses import dataclass
from pathlib import Path

import h5py
import numpy as np

from rawvid.datamodules.discovery import add_frame, find, in_sequence
from rawvid.datamodules.footage import Footage, Splits, counted
from rawvid.datamodules.frames import Clip, Frames
from rawvid.datamodules.submissions import write_dnd
from rawvid.errors import RawvidError, reading
from rawvid.sensor.description import Sensor


@dataclass(frozen=True)
class _Box:
    """One-based and inclusive, as MATLAB has it."""

    top: int
    left: int
    bottom: int
    right: int

    def __call__(self, path: Path, _index: int) -> np.ndarray:
        with h5py.File(path, "r", locking=False) as file:
            return file["InoisySRGB"][:, self.left - 1 : self.right, self.top - 1 : self.bottom].T.astype(np.float32)


class DND(Footage):
    """A test set in which each bounding box is one clip. It has no public ground truth."""

    title = "DND"
    source = "dnd_2017 (info.mat and images_srgb) from https://noise.visinf.tu-darmstadt.de/"
    submission = staticmethod(write_dnd)

    def departures(self) -> list[str]:
        return counted("DND", len(self.found.get("test", ())), 1000, "crops")

    def discover(self) -> Splits:
        pictures: dict[int, Path] = {}
        for path, match in find(self.root, r"images_srgb/(\d{4})\.mat"):
            add_frame(pictures, int(match[1]), path)
        if not pictures:
            return {}
        folder = pictures[min(pictures)].parent.parent
        info = next((path for path, _ in find(folder, r"info\.mat")), None)
        if not info:
            raise RawvidError(f"{folder}: info.mat is missing. Download {self.source}")
        with reading(info), h5py.File(info, "r", locking=False) as file:
            boxes = [file[reference][()].T.astype(int).tolist() for reference in file["info/boundingboxes"][0]]
        clips = [
            Clip(f"{picture:04}/{number:02}", Frames((path,), Sensor(channels=3), _Box(*box)))
            for picture, (path, listed) in enumerate(
                zip(in_sequence(pictures, (1, len(boxes))), boxes, strict=False), 1
            )
            for number, box in enumerate(listed, 1)
        ]
        return {"test": clips}
