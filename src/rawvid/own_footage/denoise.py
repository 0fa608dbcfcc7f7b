"""`rawvid denoise`: a user's footage in, the same files out."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import imagecodecs
import numpy as np
import tifffile
import torch

from rawvid import runtime
from rawvid.benchmark.config.schema import Launch
from rawvid.benchmark.launch.progress import showing_fraction
from rawvid.datamodules.camera import Camera
from rawvid.datamodules.formats import open_source
from rawvid.datamodules.recordings import Recording, find_recordings
from rawvid.errors import RawvidError, reading
from rawvid.files import digest, file_digest, replacing, write
from rawvid.models.checkpoints import locate
from rawvid.own_footage.arrays import as_file, like
from rawvid.own_footage.destination import Destination, Target
from rawvid.own_footage.restoring import ClipDenoiser
from rawvid.runtime import Precision
from rawvid.sensor.render import brightening, render, white_balance

Frames = Callable[[int], Iterator[np.ndarray]]
"""A clip's denoised frames from the given one on."""


def _spooled(frames: Frames, count: int, folder: Path) -> Iterator[np.ndarray]:
    """Frames by way of `folder`, which keeps them if the run is stopped."""
    paths = [folder / f"{index}.npy" for index in range(count)]
    first = next((index for index, path in enumerate(paths) if not path.exists()), count)
    for path, frame in zip(paths[first:], frames(first), strict=True):
        with replacing(path) as scratch:
            np.save(scratch, frame)
    return (np.load(path) for path in paths)


def _write_clip(recording: Recording, targets: list[Target], frames: Frames, destination: Destination) -> None:
    stream: Iterator[np.ndarray] = iter(())
    position = None
    for target in (target for target in targets if not target.path.exists()):
        source = open_source(target.source, recording.dataset)
        if source.count > 1 and source.resumable:
            stream = _spooled(frames, source.count, destination.spool(target))
        elif position != target.frames.start:
            stream = frames(target.frames.start)
        position = target.frames.stop
        with replacing(target.path) as scratch:
            source.write(scratch, islice(stream, source.count))
        shutil.rmtree(destination.spool(target), ignore_errors=True)


def _write_preview(recording: Recording, targets: list[Target], path: Path) -> None:
    """The middle frame before and after, side by side."""
    sensor, middle = recording.frames.sensor, recording.shape[0] // 2
    target = next(target for target in targets if middle in target.frames)
    with reading(target.path):
        if target.path.suffix.lower() == ".dng":  # LibRaw would rescale floats
            written = tifffile.imread(target.path)
        else:
            written = open_source(target.path, recording.dataset).read(middle - target.frames.start)
    pair = recording.frames.decode(middle), np.atleast_3d(written).transpose(2, 0, 1)
    before, after = (torch.from_numpy(sensor.normalise(values)) for values in pair)
    exposure = brightening(after) if sensor.channels == 1 else 1
    gains = white_balance(sensor, after)
    picture = np.hstack([render(frame * exposure, sensor.cfa, gains) for frame in (before, after)])
    write(path, bytes(imagecodecs.jpeg8_encode(np.ascontiguousarray(picture), level=95)))


def denoise(
    source: Any,
    out: Path | str | None = None,
    checkpoint: Path | str | None = None,
    adapt: bool = False,
    *,
    as_float: bool = False,
    preview: bool = False,
    overwrite: bool = False,
    precision: Precision = "32",
    plugins: Sequence[Any] = (),
    settings: dict[str, Any] | None = None,
    **camera: Any,
) -> Any:
    """As `rawvid denoise`. `camera` takes cfa, black, white and dataset; `settings` change how `adapt` trains.

    For a path, returns the output `files`, the `checkpoint` used, the `preview` and, with `adapt`, its outcome under
    `adaptation`. For an array or a tensor, in the camera's units, returns one of the same shape and type.
    """
    if not isinstance(source, str | os.PathLike):
        if out or preview:
            raise RawvidError("An array's result is returned, not written. Leave out `out` and `preview`.")
        with as_file(source) as path:
            options: dict[str, Any] = {"as_float": as_float, "precision": precision, "plugins": plugins}
            done = denoise(path, path.with_name("out.npy"), checkpoint, adapt, settings=settings, **options | camera)
            return like(source, np.load(done["files"][0]))
    if out is None:
        raise RawvidError(f"{source}: give `out` too, the place for the denoised files.")
    if settings and not adapt:
        raise RawvidError(f"{next(iter(settings))}: is a setting of --adapt. Add that, or leave it out.")
    with runtime.session():
        source, out = Path(source).expanduser(), Path(out).expanduser()
        recordings = find_recordings(source, Camera.checked(camera, "The camera"))
        half = runtime.half_type(Launch.checked({"precision": precision}, "The command").precision)
        denoiser = ClipDenoiser(locate(checkpoint), plugins, half)
        for recording in recordings:
            denoiser.require_fit(recording)
            open_source(recording.frames.files[0], recording.dataset).require_writable()
        destination, adaptation = Destination(source, out, recordings, as_float, preview), None
        choices = [
            file_digest(denoiser.path),
            adapt,
            settings or {},
            as_float,
            sorted({repr((r.frames.sensor, r.dataset)) for r in recordings}),
            *([str(half)] if half else []),
        ]
        with destination.claimed(choices, overwrite):
            if adapt:
                from rawvid.own_footage.adapt import adapt as fine_tune

                folder = destination.state / f"adapt-{digest([choices, [r.frames.identity for r in recordings]])}"
                adaptation = fine_tune(denoiser, recordings, folder, settings or {})
                print(adaptation["note"], file=sys.stderr)
                denoiser = ClipDenoiser(Path(adaptation["checkpoint"]), plugins, half)
            destination.begin(file_digest(denoiser.path))
            for number, (recording, targets) in enumerate(zip(recordings, destination.targets, strict=True)):
                dtype = np.dtype("float32") if as_float else recording.dtype
                with showing_fraction(f"{recording.name}: {recording.shape[0]} frame(s)") as report:
                    frames = partial(denoiser.frames, recording, dtype=dtype, on_progress=report)
                    _write_clip(recording, targets, frames, destination)
                if destination.preview and number == 0:
                    _write_preview(recording, targets, destination.preview)
    files = [str(target.path) for targets in destination.targets for target in targets]
    return {
        "files": files,
        "checkpoint": str(denoiser.path),
        "preview": destination.preview and str(destination.preview),
        "adaptation": adaptation,
    }
