"""Keeping an earlier run's outputs when a later one is written into the same folder."""

import os
import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

from rawvid.files import file_digest, read_json

_OUTPUTS = ("results.json", "report.html", "table.*", "figures", "checkpoints", "logs", "denoised")


def _link_or_copy(source: str, target: str) -> None:
    """Outputs are replaced by renaming, so a hard link keeps the old content and costs no space."""
    try:
        os.link(source, target)
    except OSError:
        shutil.copy2(source, target)


def keep_earlier_run(out: Path, results: dict[str, Any]) -> Path | None:
    """Put what `out` holds under `earlier/`, unless it is this same run's. Returns that place."""
    path = out / "results.json"
    if not path.exists():
        return None
    with suppress(ValueError, AttributeError):  # a damaged file is kept too
        earlier = read_json(path)
        if all(earlier.get(key) == results[key] for key in ("fingerprint", "rows")):
            return None
    place = out / "earlier" / f"{datetime.fromtimestamp(path.stat().st_mtime):%Y%m%d-%H%M%S}-{file_digest(path)[:6]}"
    # If it exists, a run was stopped halfway through its own outputs, and these are no longer the earlier run's alone.
    if not place.exists():
        shutil.rmtree(scratch := place.with_name(".partial"), ignore_errors=True)
        scratch.mkdir(parents=True)
        for output in (output for pattern in _OUTPUTS for output in out.glob(pattern)):
            if output.is_dir():
                shutil.copytree(output, scratch / output.name, copy_function=_link_or_copy)
            else:
                _link_or_copy(str(output), str(scratch / output.name))
        scratch.rename(place)
    return place
