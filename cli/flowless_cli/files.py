"""Writes the files that a flag asks for."""

from __future__ import annotations

from pathlib import Path

from flowless.language.problems import UserError


def write_file(path: Path, text: str) -> None:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
