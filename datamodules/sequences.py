"""Which of a folder's single frames form a clip, by their names."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import Path

from rawvid.errors import RawvidError

_FIELD = re.compile(r"([^\W\d_]*)[\W_]?(\d+)")
"""A number, and the word before it."""
_TIME = {"t", "tp", "time", "timepoint", "frame"}
_CHANNEL = {"c", "ch", "chan", "channel", "w"}
_POSITION = {"pos", "position", "xy", "site", "well"}
_OTHER_CLIP = _CHANNEL | _POSITION | {"z", "s", "p", "cam", "take", "clip", "scene", "shot"}
_CLOCK = re.compile(r"(?<!\d)\d\d[-_.:h]\d\d[-_.:m]\d\d(?!\d)|\d\.\d+m?s\b|\d{10}\.\d")
"""A time of several numbers: of the day, or in seconds with a fraction."""
_MOST_CHANNELS = 9


def _fields(file: Path) -> list[tuple[str, str]]:
    return _FIELD.findall(file.stem.lower())


def _grouped(files: Iterable[Path], key: Callable[[Path], Hashable]) -> list[list[Path]]:
    groups: dict[Hashable, list[Path]] = defaultdict(list)
    for file in files:
        groups[key(file)].append(file)
    return list(groups.values())


def _words(file: Path) -> str:
    return re.sub(r"\d+", "0", file.stem.lower())


def _varying(files: list[Path]) -> dict[int, set[str]]:
    """The values of each number that differs between names of one form."""
    columns = zip(*([number for _, number in _fields(file)] for file in files), strict=True)
    return {place: values for place, values in enumerate(map(set, columns)) if len(values) > 1}


def _split_at(files: list[Path], places: list[int]) -> list[list[Path]]:
    return _grouped(files, lambda file: tuple(_fields(file)[place][1] for place in places))


def _require_one_counter(files: list[Path]) -> None:
    counts = [len(values) for values in _varying(files).values()]
    grid = len(counts) > 1 and len(files) >= 0.8 * math.prod(counts)
    if grid and min(counts) <= _MOST_CHANNELS:
        raise RawvidError(
            f"{files[0].parent}: several numbers change in names like {files[0].name}, so the files may be channels or "
            "positions. Say which number counts the frames, as in --sequence 1, or --sequence all for one clip."
        )


def _by_numbers(files: list[Path]) -> list[list[Path]]:
    words, varying = [word for word, _ in _fields(files[0])], _varying(files)
    if len(varying) == 1:
        ((place, values),) = varying.items()
        # Cameras number their pictures C0001 too.
        channels = words[place] in _CHANNEL and all(len(n) <= 3 and int(n) <= _MOST_CHANNELS for n in values)
        return [[file] for file in files] if channels or words[place] in _POSITION else [files]
    # A number that no two files share, such as a time stamp, separates nothing.
    shared = [place for place, values in varying.items() if len(values) < len(files)]
    clock = _CLOCK.search(files[0].stem)
    if not clock and any(words[place] in _TIME for place in shared):
        return _split_at(files, [place for place in shared if words[place] not in _TIME])
    clips = _split_at(files, [place for place in shared if words[place] in _OTHER_CLIP])
    for clip in [] if clock else clips:
        _require_one_counter(clip)
    return clips


def _begin_with_a_count(files: list[Path]) -> bool:
    """As names like 001_a3f9 do, which differ in their letters too."""
    firsts = {fields[0] for fields in map(_fields, files) if fields}
    words = {word for word, _ in firsts}
    return len(firsts) == len(files) and len(words) == 1 and not words & _OTHER_CLIP


def split_sequences(files: list[Path], sequence: int | str | None) -> list[list[Path]]:
    """`sequence` is the setting: "all", or which number of a name counts the frames, from 1."""
    if sequence == "all" or len(files) == 1:
        return [files]
    forms = _grouped(files, _words)
    if isinstance(sequence, int):
        if lacking := [file for file in files if len(_fields(file)) < sequence]:
            raise RawvidError(f"{lacking[0]}: has no number {sequence} in its name. Check --sequence.")
        return [clip for form in forms for clip in _split_at(form, [p for p in _varying(form) if p != sequence - 1])]
    if len(forms) > len(files) / 2 and _begin_with_a_count(files):
        return [files]
    return [clip for form in forms for clip in _by_numbers(form)]
