"""Telling a video that is cut short by the sizes that its container declares. FFmpeg just stops early."""

import struct
from pathlib import Path
from typing import BinaryIO

_EBML, _RIFF, _MP4_BOXES = b"\x1a\x45\xdf\xa3", b"RIFF", (b"ftyp", b"moov", b"mdat", b"moof", b"free", b"wide")
_SEGMENT = b"\x18\x53\x80\x67"


def _element_length(head: bytes) -> int | None:
    """Of a top-level element with its header. None for the unknown, and for one that runs to the file's end."""
    if head[:4] in (_EBML, _SEGMENT):
        width = 9 - head[4].bit_length()
        open_ended = 2 ** (7 * width) - 1
        size = int.from_bytes(head[4 : 4 + width]) & open_ended
        return None if size == open_ended else 4 + width + size
    if head[:4] == _RIFF:
        (size,) = struct.unpack_from("<I", head, 4)
        return None if size in (0, 2**32 - 1) else 8 + size + size % 2
    if head[4:8] in _MP4_BOXES:
        size, _, long_size = struct.unpack(">I4sQ", head)
        return (long_size if size == 1 else size) or None
    return None


def _declared_length(file: BinaryIO) -> int:
    end = 0
    while len(head := file.read(16)) == 16 and (length := _element_length(head)):
        end += length
        file.seek(end)
    return end


def is_cut_short(path: Path) -> bool:
    with path.open("rb") as file:
        return _declared_length(file) > path.stat().st_size + 1  # RIFF's last byte of padding may be missing
