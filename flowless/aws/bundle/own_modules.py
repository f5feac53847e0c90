"""flowless's own modules as they ship, and which of them a piece of code can reach."""

from __future__ import annotations

import ast
import hashlib
import io
import marshal
import os
import sys
import tokenize
from collections.abc import Iterable
from functools import cache
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple, TypeGuard

from flowless.aws.bundle.archive import Archive
from flowless.aws.bundle.bytecode import Compiler
from flowless.aws.bundle.cache import CacheEntry
from flowless.aws.bundle.imports import imports_in, is_for_types
from flowless.aws.bundle.reexports import api_digest, direct_imports
from flowless.package_data import data_path

POWERTOOLS = "aws_lambda_powertools"
IN_LAMBDA = frozenset({"boto3", "botocore", "urllib3"})

_ROOT = Path(__file__).parents[3]
_PACKAGE = "flowless/__init__.py"
_PYC_HEADER_BYTES = 16
_LAZY_ANNOTATIONS = "\nfrom __future__ import annotations\n"


class _Module(NamedTuple):
    source: bytes
    digest: str
    paths: set[str]
    """Of the flowless modules that it imports."""
    packages: set[str]


def reach(names: Iterable[str]) -> tuple[set[str], set[str]]:
    """The paths of the flowless modules that the names lead to, and the packages that Lambda lacks."""
    paths, packages = _resolved(names)
    waiting = list(paths)
    while waiting:
        module = _module(waiting.pop())
        waiting += module.paths - paths
        paths |= module.paths
        packages |= module.packages
    return paths, packages - sys.stdlib_module_names - IN_LAMBDA


def powertools_names(paths: Iterable[str]) -> frozenset[str]:
    """What these flowless modules import of Powertools."""
    users = (path for path in paths if POWERTOOLS in _module(path).packages)
    names = (name for path in users for name in imports_in(_module(path).source, path))
    return frozenset(name for name in names if name.partition(".")[0] == POWERTOOLS)


def with_modules(libraries: Archive, paths: frozenset[str], compiler: Compiler | None) -> Archive:
    """The archive with a layer of these modules, as sources and as bytecode."""
    layers, directory = libraries.chunks[:-1], b"".join(libraries.chunks[-1:])
    digests = [(path, _module(path).digest) for path in sorted(paths)]
    cached = CacheEntry("layers", hashlib.sha256(directory).digest(), digests, compiler and compiler.recipe)
    if fields := cached.read():
        return Archive((*layers, *fields[0]), fields[1])
    files = {path: _module(path).source for path in sorted(paths)}
    if compiler:
        known = _bytecode(compiler)
        for (path, _), pyc in compiler.compile([file for file in files.items() if file[0] not in known]):
            assert isinstance(pyc, bytes), (path, pyc)
            known[path] = pyc
        files[compiler.cache_path(_PACKAGE)] = known[_PACKAGE]
        others = {path: known[path] for path in sorted(paths - {_PACKAGE})}
        files[f"flowless/bytecode.{compiler.tag}"] = _joined(others)
    archive = libraries.extended(files)
    cached.write((archive.chunks[len(layers) :], archive.sizes))
    return archive


def _joined(pycs: dict[str, bytes]) -> bytes:
    """As templates/bytecode_finder.py reads it: the size of an index, the index, and each module's code."""
    index, code = {}, bytearray()
    for path, pyc in pycs.items():
        name = path.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        index[name] = path, len(code), len(pyc) - _PYC_HEADER_BYTES
        code += pyc[_PYC_HEADER_BYTES:]
    head = marshal.dumps(index, 2)
    return len(head).to_bytes(4) + head + code


@cache
def _bytecode(compiler: Compiler) -> dict[str, bytes]:
    """What it has compiled so far, by path."""
    return {}


def slim(source: str, is_component: bool) -> str:
    """Without docstrings, comments, plans and what is only for a type checker. Lines keep their numbers."""
    lines = _without_annotations(source).split("\n")
    for token in tokenize.generate_tokens(io.StringIO("\n".join(lines)).readline):
        if token.type == tokenize.COMMENT:
            lines[token.start[0] - 1] = lines[token.start[0] - 1][: token.start[1]].rstrip()
    # Inner statements first, so that one around them has the last word.
    nodes = list(ast.walk(ast.parse("\n".join(lines))))
    in_plans = {inner for node in nodes if _is_plan(node) for inner in ast.walk(node)}
    used = {node.id for node in nodes if isinstance(node, ast.Name) and node not in in_plans}
    for node in reversed(nodes):
        if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str):
            _replace(lines, node, node, '""')
        elif isinstance(node, ast.If) and is_for_types(node) and not (node.orelse or node.col_offset):
            _replace(lines, node, node, "")
        elif _is_plan(node) or (isinstance(node, ast.If) and is_for_types(node)):
            _replace(lines, node.body[0], node.body[-1], "pass")
        elif is_component and isinstance(node, ast.ImportFrom) and str(node.module).startswith("flowless."):
            _replace(lines, node, node, direct_imports(node, used))
    text = "\n".join(lines)
    if text.count("TYPE_CHECKING") == 1:
        text = text.replace("\nTYPE_CHECKING = False\n", "\n\n")
    return text if _has_annotations(ast.parse(text)) else text.replace(_LAZY_ANNOTATIONS, "\n\n", 1)


def _is_plan(node: ast.AST) -> TypeGuard[ast.FunctionDef]:
    """A definition's plan runs only at build time."""
    return isinstance(node, ast.FunctionDef) and (node.name, node.col_offset) == ("plan", 0)


def _has_annotations(node: ast.AST, in_function: bool = False) -> bool:
    """Any that Python would evaluate. It skips those of a function's variables."""
    is_variable = isinstance(node, ast.AnnAssign)
    if getattr(node, "annotation", None) and not (is_variable and in_function):
        return True
    if isinstance(node, ast.FunctionDef | ast.ClassDef):
        in_function = isinstance(node, ast.FunctionDef)
    parts = (_has_annotations(part, in_function) for part in ast.iter_child_nodes(node))
    return bool(getattr(node, "returns", None)) or any(parts)


def _without_annotations(source: str) -> str:
    """Those of functions, which are built at each import. A class's can say what its fields are."""
    text = source.encode()
    starts = [0, 0, *accumulate(len(line) + 1 for line in text.split(b"\n"))]
    spans = []
    for node in ast.walk(ast.parse(source)):
        mark, hint = (
            (b":", node.annotation) if isinstance(node, ast.arg) else (b"->", getattr(node, "returns", None))
        )
        if hint and hint.end_col_offset and hint.lineno == hint.end_lineno:
            start = starts[hint.lineno] + hint.col_offset
            if text.endswith(mark + b" ", 0, start):
                spans.append((start - len(mark) - 1, starts[hint.lineno] + hint.end_col_offset))
    ends = [0, *(edge for span in sorted(spans) for edge in span), len(text)]
    return b"".join(text[start:end] for start, end in zip(ends[::2], ends[1::2], strict=True)).decode()


def _replace(lines: list[str], first: ast.stmt, last: ast.stmt, statement: str) -> None:
    start, end = first.lineno - 1, last.end_lineno or last.lineno
    lines[start:end] = [lines[start][: first.col_offset] + statement, *[""] * (end - start - 1)]


@cache
def _module(path: str) -> _Module:
    # Reading it as text evens out a Windows checkout's line ends.
    text = (_ROOT / path).read_text(encoding="utf-8")
    if path == _PACKAGE:
        text += data_path("templates/bytecode_finder.py").read_text(encoding="utf-8")
    is_component = path.startswith("flowless/components/")
    digest = hashlib.sha256(text.encode() + (api_digest() if is_component else b"")).hexdigest()
    cached = CacheEntry("modules", path, digest)
    if not (reading := cached.read()):
        # A component's `__init__` only lists its definitions for the compiler.
        shipped = "" if is_component and path.endswith("/__init__.py") else slim(text, is_component)
        cached.write(reading := (shipped.encode(), imports_in(shipped, path)))
    return _Module(reading[0], digest, *_resolved(reading[1]))


def _resolved(names: Iterable[str]) -> tuple[set[str], set[str]]:
    """The flowless modules that importing these names runs first, and the other packages."""
    paths: set[str] = set()
    packages: set[str] = set()
    for name in names:
        if (top := name.partition(".")[0]) == "flowless":
            paths.update(filter(None, map(_path_of, accumulate(name.split("."), "{}/{}".format))))
        else:
            packages.add(top)
    return paths, packages


@cache
def _path_of(stem: str) -> str | None:
    """None for a name inside a module. Listing the folder keeps `Host` apart from host.py on macOS."""
    folder, _, name = stem.rpartition("/")
    if f"{name}.py" in _listing(folder):
        return f"{stem}.py"
    is_package = (not folder or name in _listing(folder)) and "__init__.py" in _listing(stem)
    return f"{stem}/__init__.py" if is_package else None


@cache
def _listing(folder: str) -> list[str]:
    return os.listdir(_ROOT / folder) if folder and (_ROOT / folder).is_dir() else []
