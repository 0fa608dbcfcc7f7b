"""The errors that end a command with one message instead of a traceback."""

import difflib
import sys
import traceback
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path


class RawvidError(Exception):
    """Something the user can mend. The message names the file or setting, the cause and the remedy."""


def suggest(name: str, known: Iterable[str]) -> str:
    """The remedy for a misspelt name."""
    choices = sorted(known)
    close = difflib.get_close_matches(name, choices, n=1)
    hint = f"Did you mean '{close[0]}'? " if close else ""
    return f"{hint}Choose from: {', '.join(choices) or '(none)'}."


@contextmanager
def reading(path: Path | str, remedy: str = "Download or copy it again.") -> Iterator[None]:
    """Name the file when a decoder fails, whichever exception that library happens to raise."""
    try:
        yield
    except (RawvidError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise RawvidError(f"{path}: cannot be read ({cause}). {remedy}") from error


@contextmanager
def reporting_plugin_errors(subject: str, passing: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    """Report a failure in a plugin's code as one message, with the line of that code that raised it."""
    try:
        yield
    except Exception as error:
        if isinstance(error, (RawvidError, *passing)):
            raise
        libraries = ("/torch/", "/lightning/", "/importlib/", "<frozen", "/contextlib.py", "/typing.py")
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if not any(library in frame.filename for library in libraries)
            and not frame.filename.startswith(_own_folders())
        ]
        place = f" at {frames[-1].filename}, line {frames[-1].lineno}" if frames else ""
        raise RawvidError(f"{subject}: {type(error).__name__}: {error}{place}. Mend that and run again.") from error


def _own_folders() -> tuple[str, ...]:
    packages = (module for name, module in list(sys.modules.items()) if name.split(".")[0] == "rawvid")
    return tuple(f"{folder}/" for package in packages for folder in getattr(package, "__path__", ()))
