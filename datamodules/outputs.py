"""Denoised frames that another program wrote."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from rawvid.datamodules.discovery import add_frame, find, in_sequence
from rawvid.datamodules.frames import Frames, read_image
from rawvid.errors import RawvidError
from rawvid.sensor.description import Sensor

_MOST_NORMALISED = 4


@dataclass(frozen=True)
class _Normalise:
    sensor: Sensor

    def __call__(self, path: Path, _index: int) -> np.ndarray:
        frame, sensor = read_image(path), self.sensor
        if frame.dtype.kind == "f":
            in_dn = sensor.white > _MOST_NORMALISED and np.median(frame) > _MOST_NORMALISED
            return sensor.normalise(frame) if in_dn else frame.astype(np.float32)
        if not sensor.cfa:
            return frame / np.float32(np.iinfo(frame.dtype).max)
        if sensor.white == 1 or sensor.white > np.iinfo(frame.dtype).max:
            raise RawvidError(f"{path}: {frame.dtype} values have no known scale here. Save floats from 0 to 1.")
        return sensor.normalise(frame)


def _frame_number(path: Path) -> int:
    numbers = re.findall(r"frame_?(\d+)", path.stem, re.IGNORECASE) or re.findall(r"\d+", path.stem)
    return int(numbers[-1]) if numbers else 0


def find_outputs(folder: Path, references: dict[str, Frames], condition: str | None = None) -> dict[str, Frames]:
    """For each sequence, the files whose path below `folder` holds every part of its name, by frame number.

    If the names alone would fit several conditions, `condition` is given, and the paths must hold that too.
    """
    files = {
        path: path.relative_to(folder.absolute()).as_posix() for path, _ in find(folder, r"[^/]+\.(tiff?|png|npy)")
    }
    outputs = {}
    for sequence, reference in references.items():
        name = f"{condition}/{sequence}" if condition else sequence
        parts = [re.compile(rf"(?<![a-z0-9]){re.escape(part)}(?![a-z0-9])", re.IGNORECASE) for part in name.split("/")]
        frames: dict[int, Path] = {}
        for path, relative in files.items():
            # The frame's own number is not the name of a numbered sequence.
            named = re.sub(r"\d+\.\w+$", "", relative) if len(reference.files) > 1 else relative
            if all(part.search(named) for part in parts):
                add_frame(frames, _frame_number(path), path)
        found = in_sequence(frames) if frames else ()
        if len(found) != len(reference.files):
            held = (
                f"only frames {min(frames)} to {max(frames)}"
                if len(found) < len(reference.files) and found
                else len(found)
            )
            raise RawvidError(
                f"{folder}: sequence {name} needs {len(reference.files)} frames ({reference.files[0].name} to "
                f"{reference.files[-1].name}), but has {held}. Save each as {name}/frame<N>.tiff, .png or .npy"
                + (", or choose the one condition that they are for with rows=NAME." if condition else ".")
            )
        sensor = reference.sensor
        outputs[sequence] = Frames(found, replace(sensor, black=0.0, white=1.0), _Normalise(sensor))
    return outputs
