"""How a command ends."""

import sys
from collections.abc import Callable
from typing import Any

from rawvid import interruption, memory
from rawvid.errors import RawvidError
from rawvid.files import DISK_FULL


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
        cause, remedy = error.strerror or error, "Check the path and its permissions"
        if error.errno in DISK_FULL:
            cause, remedy = f"the disk is full ({cause})", "Free some space, or write to another disk"
        tell(f"{error.filename or 'Writing'}: {cause}. {remedy}, then run again; finished work stays.")
        return 1
    except Exception as error:
        if not memory.ran_out(error):
            raise
        tell("There is not enough memory. Use smaller frames or batches, or a machine with more; finished work stays.")
        return 1
    return 0
