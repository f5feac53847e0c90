"""Which of flowless's modules, and which libraries, a piece of code can import."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

IN_LAMBDA = frozenset({"boto3", "botocore", "urllib3"})
ROOT = Path(__file__).parents[3]


def imports_in(source: str | bytes, path: str) -> set[str]:
    """The dotted names that a module's import statements may load. `path` is its place in the zip."""
    package = path.split("/")[:-1]
    names: set[str] = set()
    for node in _statements(ast.parse(source, path).body):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            module = ".".join(filter(None, [*start, node.module]))
            names.update([module], (f"{module}.{alias.name}" for alias in node.names))
    return names


def imports_in_generated(source: str) -> set[str]:
    """Quicker, for what `ast.unparse` wrote: there every statement, and every text, keeps to one line."""
    return imports_in("\n".join(re.findall(r"(?m)^ *((?:from|import) .*)", source)), "")


def reach(names: Iterable[str]) -> tuple[set[str], set[str]]:
    """The paths of the flowless modules that the names lead to, and the packages that Lambda lacks."""
    paths: set[str] = set()
    packages: set[str] = set()
    seen = set(names)
    waiting = list(seen)
    while waiting:
        name = waiting.pop()
        if (top := name.partition(".")[0]) != "flowless":
            packages.add(top)
        elif path := _path_of(name):
            paths.add(path)
            found = {name.rpartition(".")[0] or name, *_own_imports(path)} - seen
            seen |= found
            waiting += found
    return paths, packages - sys.stdlib_module_names - IN_LAMBDA


@cache
def own_source(path: str) -> bytes:
    # A checkout on Windows may have other line ends than the wheel.
    return (ROOT / path).read_bytes().replace(b"\r\n", b"\n")


@cache
def _own_imports(path: str) -> set[str]:
    return imports_in(own_source(path), path)


@cache
def _path_of(module: str) -> str | None:
    """None for a name inside a module. Listing the folder keeps `Host` apart from host.py on macOS."""
    folder, _, name = module.replace(".", "/").rpartition("/")
    if folder and not {name, f"{name}.py"} & _listing(folder):
        return None
    stem = module.replace(".", "/")
    return next((path for path in (f"{stem}/__init__.py", f"{stem}.py") if (ROOT / path).is_file()), None)


@cache
def _listing(folder: str) -> set[str]:
    return {path.name for path in (ROOT / folder).iterdir()} if (ROOT / folder).is_dir() else set()


def _statements(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Nested ones too, but for those that only a type checker reads."""
    for node in body:
        yield node
        is_for_types = isinstance(node, ast.If) and "TYPE_CHECKING" in (
            getattr(node.test, "id", None),
            getattr(node.test, "attr", None),
        )
        for field in ("orelse",) if is_for_types else ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from _statements(getattr(node, field, ()))
