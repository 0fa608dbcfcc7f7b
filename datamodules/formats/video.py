"""Video files, through FFmpeg's libraries."""

import threading
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from rawvid.datamodules.formats.source import Source
from rawvid.errors import RawvidError
from rawvid.sensor.description import Sensor

_RECENT = 20
"""Decoded frames to keep: threads ask for them a little out of order."""
_EXACTLY = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_NEAR_LOSSLESS = {"mpeg4": {"qmin": "1", "qmax": "2"}, "mjpeg": {"qmin": "1", "qmax": "2"}}
_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")


class Video(Source):
    """Output keeps the codec, pixel format, timing and sound. Frames are grey or RGB, of 8 bits or else 16."""

    suffixes = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm")
    resumable = False

    def __init__(self, path: Path, dataset: str | None) -> None:
        super().__init__(path, dataset)
        with self._open() as file:
            stream = file.streams.video[0]
            self.size, components = (stream.height, stream.width), stream.format.components
            packets = [packet.pts for packet in file.demux(stream) if packet.size and not packet.is_discard]
            if stream.frames > len(packets) + _RECENT and path.suffix.lower() != ".avi" and not self._edited(file):
                raise ValueError("it is cut short")
        self.count, self.times = len(packets), None if None in packets else sorted(packets)
        deep, grey = components[0].bits > 8, len(components) < 3 and not stream.format.has_palette
        self.pixels = ("gray16le" if deep else "gray") if grey else "rgb48le" if deep else "rgb24"
        self._lock, self._recent = threading.Lock(), deque[Any](maxlen=_RECENT)
        self._frames: Iterator[Any] = iter(())
        self._next = self.count + _RECENT + 1

    @staticmethod
    def _edited(file: Any) -> bool:
        return any(entry.is_discard for entry in file.streams.video[0].index_entries)

    def _open(self) -> Any:
        # A playlist under a video's name must not make FFmpeg fetch anything.
        return av.open(str(self.path.absolute()), options={"protocol_whitelist": "file"})

    def _decoded(self) -> Iterator[Any]:
        with self._open() as file:
            yield from file.decode(video=0)

    def _frame(self, index: int) -> Any:
        if index < self._next - len(self._recent):
            self._frames, self._next = self._decoded(), 0
            self._recent.clear()
        while self._next <= index:
            if (frame := next(self._frames, None)) is None or frame.is_corrupt:
                raise ValueError(f"frame {self._next} is damaged")
            self._recent.append(frame)
            self._next += 1
        return self._recent[index - self._next]

    def read(self, index: int) -> np.ndarray:
        with self._lock:
            frame = self._frame(index)
            ranges = {
                "src_color_range": frame.color_range,
                "dst_color_range": frame.color_range if self._grey else "JPEG",
            }
            return (
                VideoReformatter()
                .reformat(frame, format=self.pixels, interpolation=_EXACTLY, **ranges)
                .to_ndarray()
                .copy()
            )

    @property
    def _grey(self) -> bool:
        return self.pixels.startswith("gray")

    @staticmethod
    def output_suffix(path: Path, as_float: bool) -> str:
        if as_float:
            raise RawvidError(f"{path}: a video cannot hold floats. Leave out --float, or export its frames first.")
        return path.suffix

    def _add_stream(self, original: Any, file: Any, first: Any) -> Any:
        source = original.streams.video[0]
        codec = source.codec_context.codec.canonical_name
        options = _NEAR_LOSSLESS.get(codec, {"crf": "12", "x265-params": "log-level=none"})
        try:
            stream = file.add_stream(codec, source.guessed_rate or 25, options)
        except ValueError as error:
            raise RawvidError(f"{self.path}: {codec} video cannot be written. Convert it to FFV1 or H.264.") from error
        stream.height, stream.width, stream.pix_fmt = *self.size, first.format.name
        for name in _COLOUR_TAGS:
            setattr(stream.codec_context, name, getattr(first, name))
        if source.sample_aspect_ratio:
            stream.codec_context.sample_aspect_ratio = source.sample_aspect_ratio
        if self.times and codec != "mpeg4":  # which cannot count in fine time steps
            stream.codec_context.time_base = source.time_base
        if first.rotation:
            stream.set_display_rotation(first.rotation)
        return stream

    def write(self, path: Path, frames: Iterator[np.ndarray], sensor: Sensor) -> None:
        first = next(self._decoded())
        with self._open() as original, av.open(str(path.absolute()), "w") as file:
            stream, source = self._add_stream(original, file, first), original.streams.video[0]
            copies = {track.index: file.add_stream_from_template(track) for track in original.streams.audio}
            sound = (p for p in original.demux() if p.stream.index in copies and p.dts is not None)
            colour = {
                "src_color_range": first.color_range if self._grey else "JPEG",
                "dst_color_range": first.color_range,
            }
            colour |= {"src_colorspace": first.colorspace, "dst_colorspace": first.colorspace}
            heard = -np.inf
            for index, values in enumerate(frames):
                frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(values), self.pixels)
                frame = VideoReformatter().reformat(frame, format=first.format.name, interpolation=_EXACTLY, **colour)
                frame.pts = self.times[index] if self.times else index
                frame.time_base = source.time_base if self.times else 1 / stream.codec_context.framerate
                now = np.inf if index == self.count - 1 else frame.pts * frame.time_base
                file.mux(stream.encode(frame))
                while copies and heard < now and (packet := next(sound, None)):
                    heard, packet.stream = packet.dts * packet.time_base, copies[packet.stream.index]
                    file.mux(packet)
            file.mux(stream.encode())
