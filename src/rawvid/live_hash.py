"""A description of any value, by which the cache tells whether a notebook's code or an object's state has changed."""

import hashlib
import sys
import sysconfig
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from rawvid.arguments import arguments_of

_INSTALLED = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))


def is_live(definition: Any) -> bool:
    """Whether a class or function cannot be imported by its name."""
    module = sys.modules.get(definition.__module__)
    found = reduce(lambda owner, name: getattr(owner, name, None), definition.__qualname__.split("."), module)
    return definition.__module__ == "__main__" or found is None


def _is_users(module: str) -> bool:
    """Neither installed nor rawvid's, so it may be edited between two calls."""
    file = getattr(sys.modules.get(module), "__file__", None)
    installed = not file or file.startswith(_INSTALLED) or "-packages" in file
    return module == "__main__" or not (installed or module.split(".")[0] == "rawvid")


def _names_used(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_used(constant)


def _function_parts(function: FunctionType) -> Any:
    code, names = function.__code__, dict.fromkeys(_names_used(function.__code__))
    used = {name: function.__globals__[name] for name in names if name in function.__globals__}
    for module in [x for x in used.values() if isinstance(x, ModuleType) and _is_users(x.__name__)]:
        used |= {f"{module.__name__}.{name}": vars(module)[name] for name in names if name in vars(module)}
    constants = [constant for constant in code.co_consts if constant is None or constant is not function.__doc__]
    enclosed = [cell.cell_contents for cell in function.__closure__ or ()]
    return [code.co_code, code.co_names, constants, function.__defaults__, function.__kwdefaults__, enclosed, used]


def _parts(value: Any) -> Any:
    """What decides the behaviour of something that is neither a plain value nor a container."""
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, staticmethod | classmethod | property):
        return value.fget if isinstance(value, property) else value.__func__
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, FunctionType | type):
        # A library's closure, such as a decorator's, counts by its code too, as its name does not tell it apart.
        if not (_is_users(value.__module__) or "<" in value.__qualname__):
            return [value.__module__, value.__qualname__, getattr(value, "__wrapped__", None)]
        if isinstance(value, FunctionType):
            return _function_parts(value)
        members = {name: x for name, x in vars(value).items() if callable(x) or not name.startswith("__")}
        return [value.__qualname__, value.__bases__, members]
    if hasattr(value, "discover"):  # a reader: its arguments count, but not where its files are or what it has found
        return [type(value), {name: x for name, x in arguments_of(value).items() if name != "root"}]
    try:
        return value.__reduce_ex__(4)  # how pickling would take it apart
    except Exception:
        return type(value).__qualname__


def describe(value: Any) -> Any:
    """Plain values that change when the code does, or a function or global that it uses, or an object's state."""
    seen: dict[int, Any] = {}

    def described(value: Any) -> Any:
        if value is None or type(value) in (bool, int, float, complex, str, bytes) or isinstance(value, Path):
            return repr(value)
        if isinstance(value, torch.Tensor):
            value = value.detach().cpu().double().numpy()
        if isinstance(value, np.ndarray | np.generic) and value.dtype != object:
            return [value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
        if isinstance(value, set | frozenset):
            return sorted(str(described(inner)) for inner in value)
        if isinstance(value, tuple):
            return [described(inner) for inner in value]
        if id(value) in seen:
            return f"number {list(seen).index(id(value))} again"
        seen[id(value)] = value  # kept alive, so that its id is not used again
        if isinstance(value, dict):
            return {str(name): described(inner) for name, inner in value.items()}
        return [described(inner) for inner in value] if isinstance(value, list) else described(_parts(value))

    return described(value)
