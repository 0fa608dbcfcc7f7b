"""How a command ends."""

import errno
import sys
from collections.abc import Callable
from typing import Any

from rawvid import interruption
from rawvid.errors import RawvidError


def _to_stderr(message: str) -> None:
    print(f"rawvid: {message}", file=sys.stderr, flush=True)


def exit_code(action: Callable[[], Any], tell: Callable[[str], Any] = _to_stderr) -> int:
    """Run `action`. Whatever the user can mend becomes one message."""
    try:
        with interruption.handling():
            action()
    except interruption.Interrupted as stop:
        tell(str(stop))
        return 128 + stop.number
    except RawvidError as error:
        tell(str(error))
        return 1
    except OSError as error:
        full = error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space, or choose another --cache or --out" if full else "Check the path and its permissions"
        tell(
            f"{error.filename or 'Writing'}: {error.strerror or error}. {remedy}, then run again; finished work stays."
        )
        return 1
    return 0
