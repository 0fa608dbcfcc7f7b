"""A picture of a clip before and after."""

from pathlib import Path

import imagecodecs
import numpy as np
import torch

from rawvid.datamodules.formats import open_source
from rawvid.datamodules.formats.video import Video
from rawvid.datamodules.recordings import Take
from rawvid.errors import reading
from rawvid.files import write
from rawvid.own_footage.destination import Target
from rawvid.sensor.description import Sensor, has_data
from rawvid.sensor.render import brightening, render, white_balance


def write_preview(take: Take, targets: list[Target], path: Path) -> None:
    """The first clip's middle frame, side by side. Pixels without data are black."""
    target, sensor = targets[len(targets) // 2], take.recordings[0].frames.sensor
    with reading(target.path):
        source = open_source(target.source, take.camera)
        files, middle = (source, open_source(target.path, source.output_camera())), source.count // 2
        if len(source.tracks) > 1 and isinstance(source, Video):
            pair = [file.read_rgb(middle) for file in files if isinstance(file, Video)]
            sensor = Sensor(white=np.iinfo(pair[0].dtype).max, channels=3)
        else:
            pair = [file.read(middle) for file in files]
    normalised = (sensor.normalise(np.atleast_3d(np.where(has_data(x), x, sensor.black))) for x in pair)
    before, after = (torch.from_numpy(frame.transpose(2, 0, 1)) for frame in normalised)
    exposure = brightening(after) if sensor.channels == 1 else 1
    gains = white_balance(sensor, after)
    picture = np.hstack([render(frame * exposure, sensor.cfa, gains) for frame in (before, after)])
    write(path, bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(picture), level=95)))
