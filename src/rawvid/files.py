"""Writing files so that a crash or a full disk never leaves half of one."""

import errno
import hashlib
import json
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_PROBE_BYTES = 2**16


def _lack_of_space(scratch: Path) -> OSError | None:
    """NumPy, HDF5 and others report a short write without its cause. Writing on brings that out."""
    try:
        with scratch.open("ab") as file:
            file.write(bytes(_PROBE_BYTES))
    except OSError as error:
        return error if error.errno in DISK_FULL else None
    return None


@contextmanager
def replacing(path: Path, called: Path | None = None) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` only if the block succeeds. Errors name `called`, or else `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{path.stem}.partial{path.suffix}")
    try:
        yield scratch
        with scratch.open("rb+") as file:
            os.fsync(file.fileno())
        scratch.replace(path)
    except (OSError, RuntimeError) as error:
        if not isinstance(cause := _lack_of_space(scratch) or error, OSError):
            raise
        other = cause.errno not in DISK_FULL and cause.filename not in (None, str(scratch)) and cause.filename
        raise OSError(cause.errno, cause.strerror or str(cause), other or str(called or path)) from error
    finally:
        scratch.unlink(missing_ok=True)


def write(path: Path, content: str | bytes) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def write_json(path: Path, value: Any) -> None:
    write(path, json.dumps(value, indent=1, allow_nan=False) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def digest(value: Any) -> str:
    """A stable hash of anything JSON can hold; other objects count by their `repr`."""
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=repr).encode()).hexdigest()[:16]


def file_digest(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()


def content_digest(path: Path, most_bytes: int = 2**25) -> str:
    """Of a file's size and bytes. Of a larger file than `most_bytes`, only the start, middle and end are read."""
    size = path.stat().st_size
    content = hashlib.sha256(str(size).encode())
    with path.open("rb") as file:
        if size <= most_bytes:
            content.update(file.read())
        for start in (0, size // 2, size - _PROBE_BYTES) if size > most_bytes else ():
            file.seek(start)
            content.update(file.read(_PROBE_BYTES))
    return content.hexdigest()[:16]


def seed_from(*values: Any) -> int:
    return int(digest(values), 16) >> 1


def slug(text: str) -> str:
    """A file name for a user's text. Different texts get different names."""
    plain = re.sub(r"[^A-Za-z0-9_-]+", "_", text)[:80]
    return plain if plain == text else f"{plain}-{digest(text)[:6]}"
