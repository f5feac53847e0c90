"""The files of a project that never enter a bundle, whether a plugin or a `python` block is beside them."""

from __future__ import annotations

from collections.abc import Container
from pathlib import Path


def is_private(path: Path, root: Path, env_files: Container[Path]) -> bool:
    """`env_files` are resolved. A link is as private as what it leads to."""
    target, resolved_root = path.resolve(), root.resolve()
    target_root = resolved_root if target.is_relative_to(resolved_root) else target.parent
    return target in env_files or _is_named_so(path, root) or _is_named_so(target, target_root)


def _is_named_so(path: Path, root: Path) -> bool:
    within = path.relative_to(root)
    folders = [root / folder for folder in (within, *within.parents) if folder.parts]
    return (
        any(part.startswith(".") or part in ("__pycache__", "node_modules") for part in within.parts)
        or any((folder / "pyvenv.cfg").is_file() or (folder / "conda-meta").is_dir() for folder in folders)
        or within.suffix == ".env"
    )
