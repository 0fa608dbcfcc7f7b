"""A hash of a plugin's source, so that editing it retrains what it trained."""

import ast
import sys
from collections.abc import Iterator
from pathlib import Path

from rawvid.files import digest
from rawvid.live_hash import describe, is_live

_LIBRARIES = {"torch", "torchmetrics", "lightning", "rawvid", *sys.stdlib_module_names}


def _imported_files(file: Path, root: Path) -> Iterator[Path]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            start, names = root, [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            start = file.parents[node.level - 1] if node.level else root
            names = [f"{node.module or ''}.{alias.name}".lstrip(".") for alias in node.names]
        else:
            continue
        for parts in (name.split(".") for name in names):
            # An installed plugin's root holds every other library too; follow only its own package there.
            foreign = root.name.endswith("-packages") and parts[0] != file.relative_to(root).parts[0]
            if start == root and (foreign or parts[0] in _LIBRARIES):
                continue
            for depth in range(1, len(parts) + 1):
                path = start.joinpath(*parts[:depth])
                yield from filter(Path.is_file, [path / "__init__.py", path.with_name(f"{path.name}.py")])


def source_hash(plugin: type) -> str:
    """Covers the files of the class and its bases, and whatever they import from the folder they sit in.

    A class from a notebook or a script counts by its compiled code instead.
    rawvid's own classes count by `CACHE_VERSION` instead, so that an upgrade keeps finished training.
    """
    sources: dict[Path, bytes] = {}
    for base in plugin.__mro__:
        location = getattr(sys.modules.get(base.__module__), "__file__", None)
        if base.__module__.split(".")[0] in _LIBRARIES or not location or is_live(base):
            continue
        file = Path(location)
        root = file.parents[base.__module__.count(".") + (file.name == "__init__.py")]
        queue = [file]
        while queue:
            if (current := queue.pop()) not in sources:
                sources[current] = current.read_bytes()
                queue.extend(_imported_files(current, root))
    return digest([sorted(sources.values()), describe(plugin) if is_live(plugin) else None])
