"""One of the processes that `launch` starts."""

import os
import signal
import sys
import threading
from pathlib import Path

from rawvid import runtime
from rawvid.benchmark.launch.ddp import complete_with_ddp
from rawvid.benchmark.launch.job import Job
from rawvid.exit_codes import exit_code


def _stop_with_parent() -> None:
    """The parent holds our standard input open for as long as it lives."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGTERM)


if __name__ == "__main__":
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    job = Job(Path(sys.argv[1]))
    with runtime.session():
        sys.exit(exit_code(lambda: complete_with_ddp(job.plan().stages), job.note_failure))
