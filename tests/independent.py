"""What other programs find in a file."""

import json
import shutil

import pytest
from helpers import finish


def run(program, *words):
    if not shutil.which(program):
        pytest.skip(f"needs {program}")
    return finish([program, *words]).stdout


def exif(*paths, ignoring=()):
    """Every tag of each file, by exiftool."""
    found = json.loads(run("exiftool", "-json", "-a", "-G1", "-u", "-b", "-n", "-e", *paths))
    ignored = ("SourceFile", "System:", "ExifTool:", *ignoring)
    return [{key: value for key, value in tags.items() if not any(word in key for word in ignored)} for tags in found]


def probe(path):
    """The container, its tracks and chapters by ffprobe, less what depends on the encoder."""
    lines = run("ffprobe", "-v", "error", "-of", "flat", "-show_format", "-show_streams", "-show_chapters", path)
    varying = ("filename", "size", "bit_rate", "encoder", "ENCODER", "has_b_frames", "level", "refs", "software")
    varying += ("time_base", "duration_ts", "DURATION", ".start", ".end")  # the times in seconds remain
    return {
        key: value for key, value in (line.split("=", 1) for line in lines.splitlines()) if not key.endswith(varying)
    }
