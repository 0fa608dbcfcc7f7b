"""Video files, through FFmpeg's libraries."""

from functools import cached_property, partial
from pathlib import Path
from typing import Any

import av
import numpy as np

from rawvid.datamodules.camera import Camera
from rawvid.datamodules.formats.source import NewFrames, Source, require_sane
from rawvid.datamodules.formats.video_cursor import Cursor, decoded_frames
from rawvid.datamodules.formats.video_length import is_cut_short
from rawvid.datamodules.formats.video_planes import Planes, as_rgb
from rawvid.datamodules.formats.video_writing import MUXERS, Rewriter, main_track, open_video
from rawvid.errors import RawvidError

_MOST_MISSING = 20
"""A file with this many frames fewer than its header says is still whole."""


def _rgb(frame: Any) -> np.ndarray:
    return as_rgb(frame, "rgb48le" if frame.format.components[0].bits > 8 else "rgb24").to_ndarray()


class Video(Source):
    """Luma and each chroma plane are tracks of their own, with all their codes, in or out of the nominal range."""

    suffixes = tuple(MUXERS)
    resumable = False

    def __init__(self, path: Path, camera: Camera) -> None:
        super().__init__(path, camera)
        if is_cut_short(path):
            raise ValueError("it is cut short")
        with open_video(path) as file:
            track = main_track(file)
            require_sane(path, 1, (track.codec_context.height, track.codec_context.width))
            self._take_timing(file, track)
        require_sane(path, len(self._times), (track.codec_context.height, track.codec_context.width))
        self._first = next(decoded_frames(path))
        self._planes = Planes(self._first, rgb=bool(camera.rgb))
        self.tracks = self._planes.tracks(len(self._times))
        self._cursors = [Cursor(path, partial(self._planes.read, track=track)) for track in range(len(self.tracks))]
        self._rgb = Cursor(path, _rgb)

    def _take_timing(self, file: Any, track: Any) -> None:
        packets, end = [], 0.0
        for packet in (packet for packet in file.demux() if packet.size):
            end = max(end, float(((packet.pts or packet.dts or 0) + (packet.duration or 0)) * packet.time_base))
            if packet.stream.index == track.index and not packet.is_discard:
                packets.append((packet.pts, packet.dts, packet.duration or 0))
        # The rest of an unfinished download may be there, as zeros. AVI counts dropped frames too.
        if "matroska" in file.format.name:
            short = end < 0.9 * (file.duration or 0) / av.time_base - 0.1
        else:
            edited = file.format.name == "avi" or any(entry.is_discard for entry in track.index_entries)
            short = not edited and track.frames > len(packets) + _MOST_MISSING
        if short:
            raise ValueError("it is cut short")
        shown, decoded = ([packet[field] for packet in packets] for field in range(2))
        times = decoded if None in shown or file.format.name == "avi" else shown
        timed = sorted(zip(times, (packet[2] for packet in packets), strict=True))
        self._times, self._durations = [time for time, _ in timed], [duration for _, duration in timed]

    def read(self, index: int, track: int = 0) -> np.ndarray:
        return self._cursors[track](index)

    def read_rgb(self, index: int) -> np.ndarray:
        """(H, W, 3) in full range, of 8 bits or 16."""
        return self._rgb(index)

    def known(self) -> dict[str, Any]:
        levels: dict[str, Any] = {"white": 2**self._planes.bits - 1}
        cfa = "none" if len(self.tracks) > 1 else self._planes.cfa
        return levels | ({"cfa": cfa} if cfa else {})

    def require_unambiguous(self) -> None:
        if len(self.tracks) > 1 and self.camera.cfa not in (None, "none"):
            raise RawvidError(f"{self.path}: is colour video, so it has no Bayer pattern. Leave out cfa.")

    @cached_property
    def _rewriter(self) -> Rewriter:
        try:
            rewriter = Rewriter(self.path, self._first, self._planes, self._times, self._durations)
            rewriter.rehearse()
        except (av.FFmpegError, ValueError) as error:
            raise RawvidError(
                f"{self.path}: its codec or sound cannot be written again ({error}). Convert it to FFV1 or H.264."
            ) from error
        return rewriter

    def require_writable(self) -> None:
        _ = self._rewriter

    def notes(self) -> list[str]:
        return [f"{self.path}: {note}" for note in self._rewriter.notes]

    def output_suffix(self, as_float: bool) -> str:
        if as_float:
            raise RawvidError(
                f"{self.path}: a video cannot hold floats. Leave out --float, or export its frames first."
            )
        return self.path.suffix

    def write(self, path: Path, frames: NewFrames) -> None:
        self._rewriter.write(str(path.absolute()), frames, self.count)
