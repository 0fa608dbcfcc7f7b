"""Where `denoise` writes: never over an input or a stranger's file, and with enough noted to resume."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from rawvid.datamodules.footage_files import OUTPUTS, STATE, base_folder, read_outputs
from rawvid.datamodules.formats import FORMATS, open_source
from rawvid.datamodules.recordings import Take
from rawvid.errors import RawvidError
from rawvid.files import digest, write_json

_NEIGHBOURS = 8
"""An output is made again if an input this many files away has changed."""


@dataclass(frozen=True)
class Target:
    """One output file, and the input file that it stands for."""

    path: Path
    source: Path
    first: int
    """The place of its first frame in the clip."""
    inputs: str
    """A digest of the files that it depends on."""


def _identity(path: Path) -> tuple[int, int]:
    """The same for every link to a file."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino


class Destination:
    def __init__(self, source: Path, out: Path, takes: list[Take], as_float: bool, preview: bool) -> None:
        names_a_file = out.suffix.lower() in FORMATS or (bool(out.suffix) and out.suffix == source.suffix)
        self.one_file = source.is_file() and names_a_file and not out.is_dir()
        self.folder = out.parent if self.one_file else out
        self.state = self.folder / (f"{STATE}-{out.name}" if self.one_file else STATE)
        name = f"{out.stem}-preview.jpg" if self.one_file else "preview.jpg"
        self.preview = self.folder / name if preview else None
        self._source, self._out, self._as_float = source.absolute(), out, as_float
        if not (self.one_file or out.is_dir()) and out.suffix.lower() in (*FORMATS, ".jpg", ".jpeg"):
            raise RawvidError(f"{out}: output keeps the input's format and files. Give a folder's name.")
        if self.folder.exists() and not self.folder.is_dir():
            raise RawvidError(f"{self.folder}: is a file. Give a folder for the output.")
        self.targets = [self._targets(take) for take in takes]
        self._require_distinct()

    def _path(self, file: Path, take: Take) -> Path:
        suffix = open_source(file, take.camera).output_suffix(self._as_float)
        if not self.one_file:
            return self._out / file.relative_to(base_folder(self._source)).with_suffix(suffix)
        if self._out.suffix.lower().removesuffix("f") != suffix.lower().removesuffix("f"):
            raise RawvidError(
                f"{self._out}: the output of {file.name} is a {suffix} file. Name it so, or give a folder."
            )
        return self._out

    def _targets(self, take: Take) -> list[Target]:
        stats = [(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in take.files]
        return [
            Target(
                self._path(file, take),
                file,
                place,
                digest(stats[max(0, place - _NEIGHBOURS) : place + _NEIGHBOURS + 1]),
            )
            for place, file in enumerate(take.files)
        ]

    @property
    def _all(self) -> list[Target]:
        return [target for targets in self.targets for target in targets]

    def _require_distinct(self) -> None:
        inputs, taken = {_identity(target.source) for target in self._all}, dict[Path, Path]()
        same_folder = self._source.is_dir() and self.folder.exists() and self.folder.samefile(self._source)
        for target in self._all:
            if same_folder or (target.path.exists() and _identity(target.path) in inputs):
                raise RawvidError(
                    f"{self._out}: is where the input is, and input is never overwritten. Give another place."
                )
            if (other := taken.setdefault(target.path, target.source)) != target.source:
                raise RawvidError(f"{other} and {target.source} would both become {target.path}. Rename one.")

    def _name(self, path: Path) -> str:
        return Path(os.path.relpath(path, self.folder)).as_posix()

    def _notes(self) -> dict[str, list[str]]:
        if (notes := read_outputs(self.state)) is None and not self._overwrite:
            raise RawvidError(f"{self.state}: is damaged, so the work cannot resume. Add --overwrite to start afresh.")
        return notes or {}

    def _mend_state(self) -> None:
        """Remove what stands in the way of a fresh start. Adapted checkpoints stay."""
        if not self.state.is_dir():
            self.state.unlink(missing_ok=True)
        for path in (self.state / OUTPUTS, self.state / "lock"):
            if path.is_dir():
                shutil.rmtree(path)
        if (self.state / "frames").is_file():
            (self.state / "frames").unlink()

    def _origin(self, source: Path) -> str:
        return digest([self._settings, source.resolve()])

    @contextmanager
    def claimed(self, settings: Any, overwrite: bool) -> Iterator[None]:
        self._settings, self._overwrite = settings, overwrite
        notes = self._notes()
        outputs = [(target.path, target.source) for target in self._all]
        for path, source in [] if overwrite else outputs + ([(self.preview, self._source)] if self.preview else []):
            if path.exists() and notes.get(self._name(path), [None])[0] != self._origin(source):
                whose = "from other input or with other settings" if self._name(path) in notes else "by something else"
                raise RawvidError(f"{path}: exists already, written {whose}. Give another folder, or add --overwrite.")
        if overwrite:
            self._mend_state()
        self.state.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self.state / "lock", blocking=False):
                yield
        except Timeout as error:
            raise RawvidError(
                f"{self._out}: another rawvid is writing here. Wait for it, or give another folder."
            ) from error

    def begin(self, weights: str) -> None:
        """From here on, an output that exists is finished."""
        notes = self._notes()
        for target in self._all:
            note = [self._origin(target.source), digest([weights, target.inputs])]
            if self._overwrite or notes.get(self._name(target.path)) != note:
                target.path.unlink(missing_ok=True)
            notes[self._name(target.path)] = note
        if self.preview:
            notes[self._name(self.preview)] = [self._origin(self._source)]
        if self._overwrite:
            shutil.rmtree(self.state / "frames", ignore_errors=True)
        write_json(self.state / OUTPUTS, notes)
        self._begun = notes

    def adaptation(self, key: str) -> Path:
        """A folder for the work of fine-tuning."""
        folder = self.state / f"adapt-{key}"
        if self._overwrite:
            shutil.rmtree(folder, ignore_errors=True)
        return folder

    def spool(self, target: Target) -> Path:
        """A folder for the finished frames of a file that is not whole yet."""
        return self.state / "frames" / digest(self._begun[self._name(target.path)])
