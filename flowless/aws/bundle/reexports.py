"""Takes `flowless.plugin` out of a built-in component's imports, so that a bundle has only what it uses."""

from __future__ import annotations

import ast
import hashlib
from collections import defaultdict
from collections.abc import Container
from functools import cache
from pathlib import Path

_API = Path(__file__).parents[2] / "plugin"


def direct_imports(node: ast.ImportFrom, used: Container[str]) -> str:
    """One line that imports the names that are still used, each from the module that defines it."""
    defined_in, names = _defining_modules(str(node.module)), defaultdict(list)
    for alias in node.names:
        if (alias.asname or alias.name) in used:
            names[defined_in.get(alias.name, node.module)].append(ast.unparse(alias))
    return "; ".join(f"from {home} import {', '.join(each)}" for home, each in names.items()) or "pass"


@cache
def api_digest() -> bytes:
    return hashlib.sha256(repr(_sources()).encode()).digest()


@cache
def _sources() -> dict[str, str]:
    return {
        f"flowless.plugin.{path.stem}".removesuffix(".__init__"): path.read_text(encoding="utf-8")
        for path in sorted(_API.glob("*.py"))
    }


@cache
def _defining_modules(module: str) -> dict[str, str | None]:
    statements = ast.parse(_sources().get(module, "")).body
    imports = (node for node in statements if isinstance(node, ast.ImportFrom))
    return {alias.name: node.module for node in imports for alias in node.names}
