"""Remembering how an object was constructed, so that a checkpoint can construct it again."""

import inspect
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor

NOT_SAVED = "<not saved>"
"""Stands for an argument that no checkpoint can hold, such as a module or a function."""


class RemembersArguments:
    def __new__(cls, *positional: Any, **named: Any) -> Self:
        instance = super().__new__(cls)
        vars(instance)["_constructed_with"] = positional, named
        return instance


def parameters_of(kind: type[Any]) -> dict[str, inspect.Parameter]:
    # The constructors of object and nn.Module take *args and **kwargs, only to refuse them.
    if not inspect.isfunction(kind.__init__) or kind.__init__.__module__ == "torch.nn.modules.module":
        return {}
    return dict(list(inspect.signature(kind.__init__).parameters.items())[1:])


def arguments_of(instance: Any) -> dict[str, Any]:
    """By name. Plain defaults are included, so that a later change of default cannot alter a stored model."""
    positional, named = getattr(instance, "_constructed_with", ((), {}))
    parameters = parameters_of(type(instance))
    defaults = {name: p.default for name, p in parameters.items() if as_plain(p.default) is not NOT_SAVED}
    return defaults | dict(zip(parameters, positional, strict=False)) | named


def as_plain(value: Any) -> Any:
    """`value` as a checkpoint can hold it without pickling, or `NOT_SAVED`."""
    if value is None or type(value) in (bool, int, float, str, Tensor):
        return value
    if isinstance(value, Path):
        return str(value)
    if isinstance(value, list | tuple):
        items = [as_plain(item) for item in value]
        if not any(item is NOT_SAVED for item in items):
            return tuple(items) if isinstance(value, tuple) else items
    if isinstance(value, dict) and (pairs := as_plain(list(value.items()))) is not NOT_SAVED:
        return dict(pairs)
    if getattr(value, "shape", None) == ():  # a NumPy scalar
        return value.item()
    return NOT_SAVED


def changed_attributes(instance: Any) -> dict[str, Any]:
    """The plain public attributes that were set after construction."""
    positional, named = instance._constructed_with
    if "_attributes_at_first" not in vars(instance):
        with torch.random.fork_rng([]):
            vars(instance)["_attributes_at_first"] = _plain_attributes(type(instance)(*positional, **named))
    first = instance._attributes_at_first
    return {name: x for name, x in _plain_attributes(instance).items() if repr(x) != repr(first.get(name, NOT_SAVED))}


def _plain_attributes(instance: Any) -> dict[str, Any]:
    plain = {name: as_plain(x) for name, x in vars(instance).items() if not name.startswith("_")}
    return {name: x for name, x in plain.items() if x is not NOT_SAVED and name not in ("training", "cfa")}
