"""Finding a class by entry point, class path or `file.py:Class`, and building it from settings."""

import importlib
import inspect
import itertools
import math
import re
import sys
import typing
from functools import cache
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, TypeVar

from pydantic import ConfigDict, TypeAdapter, ValidationError

from rawvid.errors import RawvidError, reporting_plugin_errors, suggest
from rawvid.files import digest
from rawvid.source_hash import source_hash

T = TypeVar("T")


@cache
def installed(group: str) -> dict[str, EntryPoint]:
    """The entry points of `rawvid.<group>`. None is imported, so a broken one breaks only itself."""
    return {point.name: point for point in entry_points(group=f"rawvid.{group}")}


def split_file(name: str) -> tuple[Path, str] | None:
    """The file and class of `file.py:Class`."""
    match = re.fullmatch(r"(.+\.py)(?::(\w*))?", name, re.IGNORECASE)
    return (Path(match[1]).expanduser(), match[2] or "") if match else None


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise RawvidError(f"{path}: no such plugin file. Check the path.")
    path = path.resolve()
    source = path.read_bytes()
    name = f"rawvid_plugin_{digest([str(path), source])}"
    if name not in sys.modules:
        # As when the file is run as a script, it can import the packages beside it.
        if str(path.parent) not in sys.path:
            sys.path.insert(0, str(path.parent))
        module = sys.modules[name] = ModuleType(name)
        module.__file__ = str(path)
        try:
            # Compiled afresh: cached bytecode misses an edit of equal length within one second.
            exec(compile(source, path, "exec"), module.__dict__)
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _import_class(name: str, group: str) -> Any:
    if name in installed(group):
        return installed(group)[name].load()
    if located := split_file(name):
        module, attribute = _import_file(located[0]), located[1]
    elif match := re.fullmatch(r"([\w.]+)[.:](\w+)", name):
        if str(Path.cwd()) not in sys.path:
            sys.path.append(str(Path.cwd()))
        module, attribute = importlib.import_module(match[1]), match[2]
    else:
        raise RawvidError(
            f"'{name}' is not among the installed {group.replace('_', ' ')}. "
            f"{suggest(name, installed(group))} Or give file.py:Class or package.module.Class."
        )
    if not hasattr(module, attribute):
        classes = [key for key, value in vars(module).items() if getattr(value, "__module__", 0) == module.__name__]
        raise RawvidError(f"{name}: name a class of that module after a colon. {suggest(attribute, classes)}")
    return getattr(module, attribute)


class Plugin(Generic[T]):
    """A class and its checked constructor arguments. `settings` is `{"class": name, argument: value, ...}`."""

    def __init__(self, settings: str | dict[str, Any], base: type[T], group: str) -> None:
        self.given = {"class": settings} if isinstance(settings, str) else dict(settings)
        self.name = str(self.given.pop("class"))
        self.base, self.group = base, group
        with reporting_plugin_errors(f"{self.name} cannot be imported"):
            found = _import_class(self.name, group)
        if not (isinstance(found, type) and issubclass(found, base)):
            raise RawvidError(f"{self.name} must be a subclass of {base.__module__}.{base.__name__}.")
        self.type: type[T] = found
        self.source = source_hash(found)
        # nn.Module's own constructor takes *args and **kwargs, only to refuse them.
        inherited = found.__init__.__module__.startswith("torch.") if inspect.isfunction(found.__init__) else False
        self.parameters = {} if inherited else dict(inspect.signature(found).parameters)

    def takes(self, argument: str) -> bool:
        return argument in self.parameters

    def _checked(self, argument: str, value: Any) -> Any:
        if not self.takes(argument):
            if any(parameter.kind is parameter.VAR_KEYWORD for parameter in self.parameters.values()):
                return value
            raise RawvidError(f"{self.name} has no argument '{argument}'. {suggest(argument, self.parameters)}")
        with reporting_plugin_errors(f"The annotations of {self.name} cannot be read"):
            hint = typing.get_type_hints(self.type.__init__, include_extras=True).get(argument, Any)
        try:
            adapter = TypeAdapter(tuple[hint], config=ConfigDict(arbitrary_types_allowed=True))  # type: ignore[valid-type]
            return adapter.validate_python([value])[0]
        except ValidationError as error:
            raise RawvidError(f"{self.name}: {argument} = {value!r}: {error.errors()[0]['msg']}.") from error

    @property
    def arguments(self) -> dict[str, Any]:
        return {argument: self._checked(argument, value) for argument, value in self.given.items()}

    def _is_sweep(self, argument: str, value: Any) -> bool:
        """A list stands for several values unless the argument itself is annotated, or defaults, as a sequence."""
        if not (isinstance(value, list) and value and self.takes(argument)):
            return False
        parameter = self.parameters[argument]
        if parameter.annotation is parameter.empty:
            return not isinstance(parameter.default, list | tuple) or isinstance(value[0], list)
        try:
            self._checked(argument, value)
        except RawvidError:
            return True
        return False

    def sweep(self, most: int) -> list[tuple[dict[str, Any], "Plugin[T]"]]:
        """One plugin for each combination of listed values, beside those values."""
        swept = {argument: value for argument, value in self.given.items() if self._is_sweep(argument, value)}
        if math.prod(map(len, swept.values())) > most:
            raise RawvidError(f"{self.name}: the listed values make over {most} combinations. List fewer.")
        choices = [dict(zip(swept, values, strict=True)) for values in itertools.product(*swept.values())]
        return [(choice, Plugin(self.settings | choice, self.base, self.group)) for choice in choices]

    @property
    def settings(self) -> dict[str, Any]:
        return {"class": self.name, **self.given}

    @property
    def identity(self) -> Any:
        """What decides behaviour: not how the class was named, nor arguments left at their defaults."""
        defaults = {name: parameter.default for name, parameter in self.parameters.items()}
        changed = {name: value for name, value in self.arguments.items() if value != defaults.get(name, ...)}
        return [self.type.__qualname__, self.source, changed]

    def build(self, **supplied: Any) -> T:
        """An instance, from the settings and those of `supplied` that the constructor takes."""
        arguments = self.arguments | {name: value for name, value in supplied.items() if self.takes(name)}
        with reporting_plugin_errors(f"{self.name} cannot be built"):
            return self.type(**arguments)
