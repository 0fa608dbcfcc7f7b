"""From each clip's stream of denoised frames to the output files."""

import shutil
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np

from rawvid.datamodules.formats import open_source
from rawvid.datamodules.recordings import Recording, Take
from rawvid.errors import reading
from rawvid.files import replacing
from rawvid.memory import holding_frames_of
from rawvid.own_footage.destination import Destination, Target
from rawvid.shared_progress import split_progress

Denoise = Callable[..., Iterator[np.ndarray]]
"""From a `Recording`, a first frame, `dtype=` and `on_progress=` to its denoised frames from that one on."""


class _Denoised:
    """One track's output frames by number. They come fastest in order."""

    def __init__(self, take: Take, track: int, denoise: Denoise, as_float: bool) -> None:
        self._recording: Recording = take.recordings[track]
        self._reader, self._denoise = take.readers[track], denoise
        self._dtype = np.dtype("float32") if as_float else self._recording.dtype
        self._stream: Iterator[np.ndarray] = iter(())
        self._next, self._last = -1, np.empty(0)

    def __call__(self, index: int) -> np.ndarray:
        if index + 1 == self._next:
            return self._last
        if index != self._next:
            self._stream = self._denoise(self._recording, index, dtype=self._reader.denoised_type(self._dtype))
        with holding_frames_of(file := self._recording.frames.files[index]):
            frame = self._reader.restore(file, index, next(self._stream), self._dtype)
        self._next, self._last = index + 1, frame
        return frame


def check_writable(takes: list[Take]) -> None:
    """Before any work, refuse what cannot be written, and say what was inferred or will be left out."""
    notes = []
    for take in takes:
        source = open_source(take.files[0], take.camera)
        source.require_writable()
        notes += [take.note, *source.notes()]
    for note in dict.fromkeys(filter(None, notes)):
        print(note, file=sys.stderr)


def _spooled(folder: Path, track: int, index: int) -> Path:
    return folder / f"{track}-{index}.npy"


def _spool(frames: _Denoised, track: int, count: int, targets: list[Target], destination: Destination) -> None:
    """Finished frames wait on disk until their file is whole, which also keeps them if the run is stopped."""
    for target in targets:
        for index in range(count):
            if not (path := _spooled(destination.spool(target), track, index)).exists():
                frame = frames(target.first + index)
                with replacing(path, called=target.path) as scratch:
                    np.save(scratch, frame)


def write_take(
    take: Take,
    targets: list[Target],
    destination: Destination,
    denoise: Denoise,
    as_float: bool,
    on_progress: Callable[[float], None],
) -> None:
    targets = [target for target in targets if not target.path.exists()]
    reports = split_progress(on_progress, len(take.tracks))

    def denoised(track: int) -> _Denoised:
        return _Denoised(take, track, partial(denoise, on_progress=reports[track]), as_float)

    source = open_source(take.files[0], take.camera)
    if spooling := source.resumable and (source.stacked or len(take.tracks) > 1):
        for number, track in enumerate(take.tracks):
            _spool(denoised(number), number, track.count, targets, destination)
    streams = [denoised(number) for number in range(len(take.tracks))]

    def new_frame(target: Target, track: int, index: int) -> np.ndarray:
        if spooling:
            with reading(path := _spooled(destination.spool(target), track, index), "Add --overwrite to start afresh."):
                return np.load(path)
        return streams[track](target.first + index)

    for target in targets:
        with replacing(target.path) as scratch:
            open_source(target.source, take.camera).write(scratch, partial(new_frame, target))
        shutil.rmtree(destination.spool(target), ignore_errors=True)
