"""Video files, through FFmpeg's libraries."""

import tempfile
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

_RECENT = 20
"""Decoded frames to keep: threads ask for them a little out of order."""
_EXACTLY = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_COARSE_TIME = ("mpeg4", "mpeg2video", "mpeg1video")
"""These count time in frames."""
_HIGH_QUALITY = {
    **{codec: {"qmin": "1", "qmax": "2"} for codec in (*_COARSE_TIME, "mjpeg")},
    **{codec: {"crf": "12"} for codec in ("h264", "vp8", "vp9", "av1")},
    "hevc": {"crf": "12", "x265-params": "log-level=none"},
}
_PRORES_PROFILES = {"Proxy": "0", "LT": "1", "Standard": "2", "HQ": "3", "4444": "4", "XQ": "5"}
_COLOUR_TAGS = ("colorspace", "color_range", "color_primaries", "color_trc")


class Video(Source):
    """Output keeps the codec, pixel format, timing and sound. Grey is read as stored; RGB has 8 bits or 16."""

    suffixes = (".mp4", ".mov", ".m4v", ".mkv", ".avi", ".webm")
    resumable = False

    def __init__(self, path: Path, dataset: str | None) -> None:
        super().__init__(path, dataset)
        with self._open() as file:
            stream = file.streams.video[0]
            coding: Any = stream.codec_context
            self.size, components = (coding.height, coding.width), coding.format.components
            packets = [packet.pts for packet in file.demux(stream) if packet.size and not packet.is_discard]
            if stream.frames > len(packets) + _RECENT and path.suffix.lower() != ".avi" and not self._edited(file):
                raise ValueError("it is cut short")
        self.count, self.times = len(packets), None if None in packets else sorted(packets)
        self.bits = components[0].bits
        deep, grey = self.bits > 8, len(components) < 3 and not coding.format.has_palette
        self.pixels = (f"gray{self.bits}le" if deep else "gray") if grey else "rgb48le" if deep else "rgb24"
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

    def known(self) -> dict[str, Any]:
        return {"white": 2**self.bits - 1} if self._grey else {}

    def require_writable(self) -> None:
        first = next(self._decoded())
        if (
            any(part.is_alpha for part in first.format.components)
            and first.to_ndarray(format="rgba")[..., 3].min() < 255
        ):
            raise RawvidError(f"{self.path}: has transparency, which would be lost. Export its frames as PNG or TIFF.")
        try:
            with tempfile.TemporaryDirectory() as scratch:
                self.write(Path(scratch, self.path.name), iter([self.read(0)]))
        except (av.FFmpegError, ValueError) as error:
            if isinstance(error, OSError):
                raise
            raise RawvidError(
                f"{self.path}: its codec or sound cannot be written again ({error}). Convert it to FFV1 or H.264."
            ) from error

    @staticmethod
    def output_suffix(path: Path, as_float: bool) -> str:
        if as_float:
            raise RawvidError(f"{path}: a video cannot hold floats. Leave out --float, or export its frames first.")
        return path.suffix

    def _add_stream(self, original: Any, file: Any, first: Any) -> Any:
        source = original.streams.video[0]
        codec = source.codec_context.codec.canonical_name
        options = dict(_HIGH_QUALITY.get(codec, {}))
        if codec == "prores":
            options["profile"] = _PRORES_PROFILES.get(source.codec_context.profile, "3")
        encoder = "libx264rgb" if codec == "h264" and first.format.is_rgb else codec
        stream = file.add_stream(encoder, source.guessed_rate or 25, options)
        # The raw encoder lists no formats, and AVI takes unnamed colour to be BGR.
        offered = stream.codec_context.codec.video_formats or ["bgr24" if first.format.has_palette else first.format]
        nearest: Any = av.codec.find_best_pix_fmt_of_list(offered, first.format, True)[0]
        coding = stream.codec_context
        coding.height, coding.width, coding.pix_fmt = *self.size, nearest.name
        for name in _COLOUR_TAGS:
            setattr(stream.codec_context, name, getattr(first, name))
        if source.sample_aspect_ratio:
            stream.codec_context.sample_aspect_ratio = source.sample_aspect_ratio
        if self.times and codec not in _COARSE_TIME:
            stream.codec_context.time_base = source.time_base
        if first.rotation:
            stream.set_display_rotation(first.rotation)
        return stream

    def write(self, path: Path, frames: Iterator[np.ndarray]) -> None:
        first = next(self._decoded())
        with self._open() as original, av.open(str(path.absolute()), "w") as file:
            stream, source = self._add_stream(original, file, first), original.streams.video[0]
            file.metadata.update(original.metadata)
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
                frame = VideoReformatter().reformat(
                    frame, format=stream.codec_context.pix_fmt, interpolation=_EXACTLY, **colour
                )
                frame.pts = self.times[index] if self.times else index
                frame.time_base = source.time_base if self.times else 1 / stream.codec_context.framerate
                now = np.inf if index == self.count - 1 else frame.time or 0
                file.mux(stream.encode(frame))
                while copies and heard < now and (packet := next(sound, None)):
                    heard, packet.stream = packet.dts * packet.time_base, copies[packet.stream.index]
                    file.mux(packet)
            file.mux(stream.encode())
