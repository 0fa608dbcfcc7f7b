"""One of the processes that `launch` starts."""

import os
import signal
import sys
import threading
from pathlib import Path

from rawvid.benchmark.cli import exit_code
from rawvid.benchmark.job import Job
from rawvid.benchmark.lockstep import complete_in_step


def _stop_with_parent() -> None:
    """The parent holds our standard input open for as long as it lives."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    job = Job(Path(sys.argv[1]))
    sys.exit(exit_code(lambda: complete_in_step(job.plan().stages), job.note_failure))
