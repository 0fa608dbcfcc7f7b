"""A video's frames by number, from decoders that only go forward. Seeking is not exact in every container."""

import threading
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np

from rawvid.datamodules.formats.video_writing import main_track, open_video

_RECENT = 20
"""Decoded frames to keep: threads ask for them a little out of order."""
_MOST_DECODERS = 12


def decoded_frames(path: Path) -> Iterator[Any]:
    with open_video(path) as file:
        yield from file.decode(main_track(file))


@dataclass(frozen=True)
class _Decoder:
    frames: Iterator[Any]
    place: int = 0


class Cursor:
    """Denoising reads ahead and comes back all the time. Decoders that trail spare it a new start each time."""

    def __init__(self, path: Path, to_array: Callable[[Any], np.ndarray]) -> None:
        self._path, self._to_array, self._lock = path, to_array, threading.Lock()
        self._decoders: list[_Decoder] = []
        self._recent: dict[int, np.ndarray] = {}

    def _take_decoder(self, index: int) -> _Decoder:
        """The nearest before that frame, which leaves those further back for later."""
        self._decoders.sort(key=attrgetter("place"))
        if behind := sum(decoder.place <= index for decoder in self._decoders):
            return self._decoders.pop(behind - 1)
        del self._decoders[_MOST_DECODERS - 1 :]
        return _Decoder(decoded_frames(self._path))

    def __call__(self, index: int) -> np.ndarray:
        with self._lock:
            if index not in self._recent:
                decoder = self._take_decoder(index)
                for place in range(decoder.place, index + 1):
                    if (frame := next(decoder.frames, None)) is None or frame.is_corrupt:
                        raise ValueError(f"frame {place} is damaged")
                    if place > index - _RECENT:
                        self._recent.pop(place, None)
                        self._recent[place] = self._to_array(frame)
                        if len(self._recent) > _RECENT:
                            del self._recent[next(iter(self._recent))]
                self._decoders.append(_Decoder(decoder.frames, index + 1))
            return self._recent[index].copy()
