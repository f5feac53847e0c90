"""Pairs suites with the flow files that they test."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

from flowless.language.loader import YAML_SUFFIXES, flow_files, is_suite_name
from flowless.language.problems import UserError


def find_suites(paths: Sequence[Path], config: Path | None) -> dict[Path, list[Path]]:
    """Each suite, with the configs that it may be meant for, the likeliest first. Raises UserError."""
    found: dict[Path, list[Path]] = {}
    for path in paths or [config or Path()]:
        if not os.path.exists(path):
            raise UserError(f"{path}: no such file or folder")
        if path.is_dir():
            suites = {
                file: [_service_at(path)]
                for file in sorted(filter(is_suite_name, path.iterdir()))
                if file.is_file()
            }
            if not suites:
                raise UserError(f"{path}: no *_test.yaml files here{_hint(path)}")
        elif path.stem.endswith("_test"):
            suites = {path: _configs(path.with_stem(path.stem[: -len("_test")] or path.stem))}
        elif twins := _existing(path.with_stem(f"{path.stem}_test")):
            suites = dict.fromkeys(twins, _configs(path))
        else:
            raise UserError(f"{path}: there is no {path.stem}_test{path.suffix} beside it")
        found.update({suite: [config] if config else configs for suite, configs in suites.items()})
    return found


def _existing(path: Path) -> list[Path]:
    return [file for suffix in YAML_SUFFIXES if (file := path.with_suffix(suffix)).is_file()]


def _configs(flow_file: Path) -> list[Path]:
    """The file may be a whole service, or one part of its folder's."""
    own = [file for file in _existing(flow_file) if not is_suite_name(file)][:1]
    return own if own and len(flow_files(flow_file.parent)) == 1 else [_service_at(flow_file.parent), *own]


def _service_at(folder: Path) -> Path:
    """Suites may have a folder of their own, inside the service's."""
    above = Path(os.path.normpath(folder / os.pardir))
    return above if not flow_files(folder) and flow_files(above) else folder


def _hint(folder: Path) -> str:
    inner = sorted({str(file.parent) for file in folder.glob("*/*_test.y*ml")})
    return f"; there are some in {', '.join(inner[:5])}" if inner else ""
