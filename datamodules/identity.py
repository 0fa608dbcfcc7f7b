"""What decides a stream's decoded frames, wherever its files and the cache are kept."""

import dataclasses
from collections.abc import Sequence
from functools import partial
from inspect import ismethod, isroutine
from pathlib import Path
from typing import Any

from rawvid.files import content_digest
from rawvid.live_hash import describe
from rawvid.source_hash import source_hash

_MOST_BYTES_READ = 2**24


def files_identity(files: Sequence[Path]) -> Any:
    """A small stream counts by its content. Reading a large one for every plan would take too long."""
    stats = {file: file.stat() for file in files}
    if sum(stat.st_size for stat in stats.values()) <= _MOST_BYTES_READ:
        marks = {file: content_digest(file) for file in stats}
    else:
        marks = {file: f"{file.name} {stat.st_size} {stat.st_mtime_ns}" for file, stat in stats.items()}
        marks[files[0]] += content_digest(files[0], most_bytes=2**17)
    return [marks[file] for file in files]


def decoder_identity(decoder: Any, code: bool = True) -> Any:
    """Its settings and, with `code`, its source."""
    if isinstance(decoder, partial):
        return [decoder_identity(decoder.func, code), describe([decoder.args, decoder.keywords])]
    if ismethod(decoder):
        return [decoder_identity(decoder.__func__, code), describe(decoder.__self__)]
    if isroutine(decoder):
        return [decoder.__qualname__, code and source_hash(decoder)]
    if dataclasses.is_dataclass(decoder):
        settings = {field.name: getattr(decoder, field.name) for field in dataclasses.fields(decoder)}
        described = {name: decoder_identity(x, code) if callable(x) else describe(x) for name, x in settings.items()}
    else:
        described = describe(vars(decoder))
    return [type(decoder).__qualname__, code and source_hash(type(decoder)), described]
