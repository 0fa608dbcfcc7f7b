"""Starting one of rawvid's own processes."""

import gc
from importlib import import_module
from types import ModuleType


def start_with(module: str) -> ModuleType:
    """Import `module`, and set the allocator up.

    PyTorch's many objects are never garbage. Searching them, now and at exit, would nearly double the start-up.
    """
    gc.disable()
    imported = import_module(module)
    gc.freeze()
    gc.enable()
    import_module("rawvid.runtime").keep_freed_memory()
    return imported
