"""A decoded video frame's own planes, as arrays: luma and chroma, grey, a mosaic, or RGB."""

import re
from typing import Any

import av
import numpy as np
from av.video.reformatter import Interpolation, VideoReformatter

from rawvid.datamodules.formats.palette import Ramp
from rawvid.datamodules.formats.source import Track

_EXACTLY = Interpolation.BICUBIC | Interpolation.ACCURATE_RND | Interpolation.FULL_CHR_H_INT
_PLANAR = re.compile(r"(gray|gbra?p|yuv[aj]?4\d\dp)((9|10|12|14|16)le)?|bayer_[rgb]{4}(8|16le)")
"""Pixel formats with a plane for each component, in the low bits of little-endian integers."""


def converted(frame: Any, pixels: str) -> Any:
    """The same values in another pixel format, with no change of range."""
    if frame.format.name == pixels:
        return frame
    same = {"src_color_range": frame.color_range, "dst_color_range": frame.color_range}
    return VideoReformatter().reformat(frame, format=pixels, interpolation=_EXACTLY, **same)


def as_rgb(frame: Any, pixels: str) -> Any:
    ranges = {"src_color_range": frame.color_range, "dst_color_range": "JPEG"}
    return VideoReformatter().reformat(frame, format=pixels, interpolation=_EXACTLY, **ranges)


def _with_headroom(frame: Any, pixels: Any, old: Any) -> Any:
    """Between `old`'s YUV and RGB, as if it had the full range, so that no super-white is clipped."""
    colour = {"src_colorspace": old.colorspace, "dst_colorspace": old.colorspace}
    colour |= {"src_color_range": "JPEG", "dst_color_range": "JPEG"}
    return VideoReformatter().reformat(frame, format=pixels, interpolation=_EXACTLY, **colour)


def has_alpha(pixels: Any) -> bool:
    return any(part.is_alpha for part in pixels.components)


def _planar(pixels: Any) -> Any:
    if _PLANAR.fullmatch(pixels.name):
        return pixels
    family = "gbr" if pixels.is_rgb or pixels.has_palette else "gray" if len(pixels.components) == 1 else "yuv"
    names = sorted(n for n in av.video.format.names if _PLANAR.fullmatch(n) and n.startswith(family) and "j" not in n)
    return av.codec.find_best_pix_fmt_of_list(names, pixels, has_alpha(pixels))[0]


def _view(frame: Any, plane: int, dtype: str) -> np.ndarray:
    data = frame.planes[plane]
    rows = np.frombuffer(data, dtype, data.height * abs(data.line_size) // np.dtype(dtype).itemsize)
    return rows.reshape(data.height, -1)[:, : data.width]


class Planes:
    def __init__(self, first: Any, rgb: bool) -> None:
        self.palette: Any = first.to_ndarray()[1] if first.format.has_palette else None
        self.ramp = None if self.palette is None else Ramp.of(self.palette[:, 1:])  # alpha comes first
        name = "gray" if self.ramp else _planar(first.format).name
        self._from_yuv = rgb and name.startswith("yuv")
        if self._from_yuv:
            name = re.sub(r"yuv(a?)j?\d{3}p", r"gbr\1p", name)
        self.format = av.VideoFormat(name, first.width, first.height)
        colours = [part for part in self.format.components if not part.is_alpha]
        self.cfa = self.format.name[6:10].upper() if self.format.is_bayer else None
        self.bits = self.format.bits_per_pixel if self.cfa else colours[0].bits
        self._dtype = "<u2" if self.bits > 8 else "u1"
        numbers = [0] if self.cfa else [part.plane for part in colours]
        self._planes = [numbers] if self.format.is_rgb else [[number] for number in numbers]
        """For each track."""

    def tracks(self, count: int) -> list[Track]:
        if len(self._planes) == 1:
            return [Track(count, (self.format.height, self.format.width))]
        parts = zip(("", "Cb", "Cr"), self.format.components, strict=False)
        return [Track(count, (part.height, part.width), name, chroma=bool(name)) for name, part in parts]

    def _workable(self, frame: Any) -> Any:
        if frame.planes[0].line_size < 0:  # uncompressed AVI is stored from the bottom up
            frame = av.VideoFrame.from_ndarray(frame.to_ndarray(), frame.format.name)
        return _with_headroom(frame, self.format.name, frame) if self._from_yuv else converted(frame, self.format.name)

    def read(self, frame: Any, track: int) -> np.ndarray:
        if self.ramp:
            indices, palette = frame.to_ndarray()
            if not np.array_equal(palette, self.palette):
                raise ValueError("its palette changes from frame to frame")
            return self.ramp.values(indices)
        frame = self._workable(frame)
        planes = [_view(frame, plane, self._dtype) for plane in self._planes[track]]
        return np.dstack(planes) if len(planes) > 1 else planes[0].copy()

    def replace(self, old: Any, tracks: list[np.ndarray]) -> Any:
        """The frame with new values. Its alpha and its side data, such as HDR levels and captions, stay."""
        if self.ramp:
            return av.VideoFrame.from_ndarray((self.ramp.indices(tracks[0]), self.palette), "pal8")
        frame = self._workable(old)
        frame.make_writable()
        for planes, values in zip(self._planes, tracks, strict=True):
            for plane, channel in zip(planes, np.atleast_3d(values).transpose(2, 0, 1), strict=True):
                _view(frame, plane, self._dtype)[:] = np.minimum(channel, 2**self.bits - 1)
        if self._from_yuv:
            frame = _with_headroom(frame, old.format, old)
            frame.color_range = old.color_range
        return frame
