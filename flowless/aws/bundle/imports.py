"""What a module's import statements may load."""

from __future__ import annotations

import ast
import re
from collections.abc import Iterable, Iterator


def imports_in(source: str | bytes, path: str) -> set[str]:
    """Dotted names, of modules or of what is in them. `path` is the module's place in the zip."""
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


def imports_by_name(source: bytes) -> set[str]:
    """Those that `importlib.import_module` or `__import__` is given as a literal."""
    return set(
        map(bytes.decode, re.findall(rb"""(?:import_module|__import__)\(\s*["'](\w[\w.]*)["']""", source))
    )


def is_for_types(node: ast.If) -> bool:
    return "TYPE_CHECKING" in (getattr(node.test, "id", None), getattr(node.test, "attr", None))


def _statements(body: Iterable[ast.AST]) -> Iterator[ast.AST]:
    """Nested ones too, but for those that only a type checker reads."""
    for node in body:
        yield node
        is_skipped = isinstance(node, ast.If) and is_for_types(node)
        for field in ("orelse",) if is_skipped else ("body", "orelse", "finalbody", "handlers", "cases"):
            yield from _statements(getattr(node, field, ()))
