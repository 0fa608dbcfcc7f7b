"""The errors that end a command with one message instead of a traceback."""

import difflib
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
def reading(path: Path, remedy: str = "Download or copy it again.") -> Iterator[None]:
    """Name the file when a decoder fails, whichever exception that library happens to raise."""
    try:
        yield
    except (RawvidError, MemoryError):
        raise
    except Exception as error:
        cause = " ".join(str(error).split())[:300] or type(error).__name__
        raise RawvidError(f"{path}: cannot be read ({cause}). {remedy}") from error
