"""Which of flowless's modules, and which libraries, a piece of code can import."""

from __future__ import annotations

import ast
import re
import sys
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from itertools import accumulate
from pathlib import Path

from flowless.aws.bundle.slim import slim

IN_LAMBDA = frozenset({"boto3", "botocore", "urllib3"})
ROOT = Path(__file__).parents[3]

_IMPORT = re.compile(r"(?m)^ *+(?:from ([\w.]+) )?import (\([^)]*\)|[\w., ]+?)(?:  #.*)?$")


def imports_in(source: str | bytes, path: str, in_functions: bool = True) -> set[str]:
    """The dotted names that a module's import statements may load. `path` is its place in the zip."""
    package = path.split("/")[:-1]
    names: set[str] = set()
    for node in _statements(ast.parse(source, path).body, in_functions):
        if isinstance(node, ast.Import):
            names.update(alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            start = package[: len(package) + 1 - node.level] if node.level else []
            module = ".".join(filter(None, [*start, node.module]))
            names.update([module], (f"{module}.{alias.name}" for alias in node.names))
    return names


def imports_in_own(source: str) -> set[str]:
    """A quicker `imports_in`, for flowless's slimmed modules and what it generates, which are regular."""
    names: set[str] = set()
    for module, members in _IMPORT.findall(source):
        imported = [member.split()[0] for member in members.strip("()").split(",") if member.strip()]
        names.update([module, *(f"{module}.{name}" for name in imported)] if module else imported)
    return names


def reach(names: Iterable[str]) -> tuple[set[str], set[str]]:
    """The paths of the flowless modules that the names lead to, and the packages that Lambda lacks."""
    paths, packages = _resolved(names)
    waiting = list(paths)
    while waiting:
        more_paths, more_packages = _own_imports(waiting.pop())
        waiting += more_paths - paths
        paths |= more_paths
        packages |= more_packages
    return paths, packages - sys.stdlib_module_names - IN_LAMBDA


def reach_among(files: Mapping[str, bytes], names: Iterable[str]) -> set[str]:
    """The paths of the files that these packages import, and that those import as they load."""
    paths: set[str] = set()
    waiting = list(names)
    folders = tuple(f"{name.replace('.', '/')}/" for name in waiting)
    while waiting:
        for name in _with_parents(waiting.pop()):
            for path in set(_paths_for(name)) & files.keys() - paths:
                paths.add(path)
                waiting += imports_in(files[path], path, in_functions=path.startswith(folders))
    return paths


def _resolved(names: Iterable[str]) -> tuple[set[str], set[str]]:
    """The flowless modules that importing these names runs first, and the other packages."""
    paths: set[str] = set()
    packages: set[str] = set()
    for name in names:
        if (top := name.partition(".")[0]) == "flowless":
            paths.update(filter(None, map(_path_of, _with_parents(name))))
        else:
            packages.add(top)
    return paths, packages


def _with_parents(name: str) -> Iterator[str]:
    return accumulate(name.split("."), "{}.{}".format)


def _paths_for(module: str) -> tuple[str, str]:
    stem = module.replace(".", "/")
    return f"{stem}/__init__.py", f"{stem}.py"


@cache
def own_source(path: str) -> bytes:
    """A flowless module as it ships. Reading it as text evens out a Windows checkout's line ends."""
    return slim((ROOT / path).read_text(encoding="utf-8")).encode()


@cache
def _own_imports(path: str) -> tuple[set[str], set[str]]:
    return _resolved(imports_in_own(own_source(path).decode()))


@cache
def _path_of(module: str) -> str | None:
    """None for a name inside a module. Listing the folder keeps `Host` apart from host.py on macOS."""
    folder, _, name = module.replace(".", "/").rpartition("/")
    if folder and not {name, f"{name}.py"} & _listing(folder):
        return None
    return next((path for path in _paths_for(module) if (ROOT / path).is_file()), None)


@cache
def _listing(folder: str) -> set[str]:
    return {path.name for path in (ROOT / folder).iterdir()} if (ROOT / folder).is_dir() else set()


def _statements(body: Iterable[ast.AST], in_functions: bool) -> Iterator[ast.AST]:
    """Nested ones too, but for those that only a type checker reads."""
    for node in body:
        yield node
        if not in_functions and isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            continue
        is_for_types = isinstance(node, ast.If) and "TYPE_CHECKING" in (
            getattr(node.test, "id", None),
            getattr(node.test, "attr", None),
        )
        for field in ("orelse",) if is_for_types else ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from _statements(getattr(node, field, ()), in_functions)
