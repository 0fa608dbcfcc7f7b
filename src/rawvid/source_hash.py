"""A hash of a plugin's source, so that editing it redoes what depends on it, and rewording it does not."""

import ast
import sys
from collections.abc import Iterator
from functools import cache, lru_cache
from pathlib import Path
from typing import Any

from rawvid.files import digest
from rawvid.live_hash import describe, is_live

_LIBRARIES = {"torch", "torchmetrics", "lightning", *sys.stdlib_module_names}
_OWN_PACKAGES = ("losses", "models", "sensor", "datamodules")
_INTERFACES = {"rawvid.losses.objective", "rawvid.models.backbone", "rawvid.datamodules.footage"}
"""What every plugin imports. Like the stages' own code, these count by `CACHE_VERSION`."""
_DESCRIPTIONS = {"source", "title", "description"}


class _WithoutProse(ast.NodeTransformer):
    """Drops docstrings, the text of errors, and a class's descriptions. Parsing has dropped the comments."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else node

    def visit_Raise(self, node: ast.Raise) -> ast.AST:
        return ast.Raise()

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        described = (line for line in node.body if isinstance(line, ast.Assign))
        prose = [line for line in described if getattr(line.targets[0], "id", None) in _DESCRIPTIONS]
        node.body = [line for line in node.body if line not in prose]
        return self.generic_visit(node)


@lru_cache(maxsize=512)
def _parsed(source: bytes) -> tuple[str, tuple[tuple[int, str], ...]]:
    """A digest of the code, and what it imports: each name with its number of leading dots."""
    tree, imports = ast.parse(source), list[tuple[int, str]]()
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [(node.level, f"{node.module or ''}.{alias.name}".lstrip(".")) for alias in node.names]
    return digest(ast.dump(_WithoutProse().visit(tree))), tuple(imports)


def _own_file(name: str) -> Path | None:
    """Of one of rawvid's modules that a plugin can build on."""
    package, *parts = name.split(".")[1:] or [""]
    if package not in _OWN_PACKAGES or name in _INTERFACES or not parts:
        return None
    # An editable install may keep a package elsewhere than below rawvid's own folder.
    path = Path(__import__(f"rawvid.{package}", fromlist=["__path__"]).__path__[0], *parts)
    return next(filter(Path.is_file, [path.with_suffix(".py"), path / "__init__.py"]), None)


@cache
def _own_module(name: str) -> tuple[str, tuple[str, ...]] | None:
    """Read once, as a process goes on running the code that it loaded, whatever is edited later."""
    if not (file := _own_file(name)):
        return None
    code, imports = _parsed(file.read_bytes())
    return code, tuple(imported for _, imported in imports if imported.startswith("rawvid."))


def _own_digests(names: list[str]) -> set[str]:
    digests, seen = set[str](), set[str]()
    while names:
        name = names.pop()
        for module in {name, name.rpartition(".")[0]} - seen:
            seen.add(module)
            if found := _own_module(module):
                digests.add(found[0])
                names += found[1]
    return digests


def _files_imported(file: Path, root: Path) -> Iterator[Path]:
    for level, name in _parsed(file.read_bytes())[1]:
        start, parts = file.parents[level - 1] if level else root, name.split(".")
        # An installed plugin's root holds every other library too; follow only its own package there.
        foreign = root.name.endswith("-packages") and parts[0] != file.relative_to(root).parts[0]
        if start == root and (foreign or parts[0] in (*_LIBRARIES, "rawvid")):
            continue
        for depth in range(1, len(parts) + 1):
            path = start.joinpath(*parts[:depth])
            yield from filter(Path.is_file, [path / "__init__.py", path.with_name(f"{path.name}.py")])


def with_imports(file: Path, root: Path) -> list[Path]:
    """`file`, and all that it imports from below `root`."""
    found = [file]
    for current in found:
        found += [path for path in dict.fromkeys(_files_imported(current, root)) if path not in found]
    return found


def source_hash(definition: Any) -> str:
    """Of a class or function: its file and its bases', with what they import from their folder and from rawvid.

    One from a notebook or a script counts by its compiled code.
    """
    digests, own_modules = set(), []
    for part in getattr(definition, "__mro__", [definition]):
        module = part.__module__
        location = getattr(sys.modules.get(module), "__file__", None) or ""
        if module.split(".")[0] == "rawvid":
            own_modules.append(module)
        elif module.split(".")[0] not in (*_LIBRARIES, "__main__") and location.endswith(".py"):
            file = Path(location)
            for path in with_imports(file, file.parents[module.count(".") + (file.name == "__init__.py")]):
                code, imports = _parsed(path.read_bytes())
                digests.add(code)
                own_modules += [name for _, name in imports if name.startswith("rawvid.")]
    live = describe(definition) if is_live(definition) else None
    return digest([sorted(digests | _own_digests(own_modules)), live])
