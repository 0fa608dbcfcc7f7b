"""A description of classes and objects that have no file of their own, as in a notebook."""

import dataclasses
import hashlib
import sys
from collections.abc import Iterator
from functools import reduce
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

import numpy as np
import torch

from rawvid.arguments import arguments_of


def is_live(definition: Any) -> bool:
    """Whether a class or function cannot be imported by its name."""
    module = sys.modules.get(definition.__module__)
    found = reduce(lambda owner, name: getattr(owner, name, None), definition.__qualname__.split("."), module)
    return definition.__module__ == "__main__" or found is None


def _names_used(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names_used(constant)


def _parts(value: Any) -> Any:
    """What decides the behaviour of something that is more than its `repr`."""
    if isinstance(value, CodeType):
        return [value.co_code, value.co_names, value.co_consts]
    if isinstance(value, staticmethod | classmethod | property):
        return value.fget if isinstance(value, property) else value.__func__
    if isinstance(value, FunctionType | type) and not is_live(value):
        return [value.__module__, value.__qualname__, getattr(value, "__wrapped__", None)]
    if isinstance(value, FunctionType):
        used = {name: value.__globals__[name] for name in _names_used(value.__code__) if name in value.__globals__}
        enclosed = [cell.cell_contents for cell in value.__closure__ or ()]
        return [value.__code__, value.__defaults__, value.__kwdefaults__, enclosed, used]
    if isinstance(value, type):
        members = {name: x for name, x in vars(value).items() if callable(x) or not name.startswith("__")}
        return [value.__bases__, members]
    if isinstance(value, torch.nn.Module) or dataclasses.is_dataclass(value):
        return [type(value), getattr(value, "__dict__", None)]
    if hasattr(value, "_constructed_with"):  # a reader: its arguments count, but not where its files are
        return [type(value), {name: x for name, x in arguments_of(value).items() if name != "root"}]
    return type(value).__qualname__


def describe(value: Any, within: tuple[int, ...] = ()) -> Any:
    """Plain values that change when the code does, or a function or global that it uses, or an object's state."""
    if value is None or isinstance(value, bool | int | float | complex | str | bytes | Path):
        return repr(value)
    if isinstance(value, torch.Tensor):
        value = value.detach().cpu().double().numpy()
    if isinstance(value, np.ndarray | np.generic):
        return hashlib.sha256(value.tobytes()).hexdigest()
    if id(value) in within:
        return "itself"
    within = (*within, id(value))
    if isinstance(value, dict):
        return {str(name): describe(inner, within) for name, inner in value.items()}
    if isinstance(value, list | tuple):
        return [describe(inner, within) for inner in value]
    if isinstance(value, set | frozenset):
        return sorted(str(describe(inner, within)) for inner in value)
    return describe(_parts(value), within)
