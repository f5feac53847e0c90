"""Starts a service from one of the starters."""

from __future__ import annotations

import json
import os
import re
import secrets
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path

from flowless.language.problems import UserError
from flowless.language.text_files import read_text
from flowless.package_data import data_path
from flowless.runtime.scalars import typed_scalar

STARTERS = {
    "api": "two HTTP routes",
    "webhook": "a signed webhook, deduplicated and queued",
    "worker": "a queue worker, and a route that feeds it",
    "scheduled": "a job on a schedule",
    "workflow": "an order that waits for approval, and is undone if it fails",
}
SCHEMA_FILE = "flowless.schema.json"

_SECRET = {"webhook": "WEBHOOK_SECRET"}
# Not a file among the starters, where git and build tools would obey it instead of shipping it.
_IGNORED = [".env", ".env.*", ".flowless/", "build/"]
_MOST_NAME_LENGTH = 40


@dataclass
class Started:
    service: str
    folder: Path
    created: list[str] = field(default_factory=list)
    extended: list[str] = field(default_factory=list)
    """Files that were there already, and gained lines."""


def start_service(folder: Path, starter: str = "api") -> Started:
    """The service is named after the folder. Raises UserError, and then has overwritten nothing."""
    from flowless.compiler.schema import json_schema

    started = Started(_service_name(folder), folder)
    name = started.service if typed_scalar(started.service) == started.service else f'"{started.service}"'
    source = data_path("templates/starters") / starter
    flows = read_text(source / "flows.yaml").replace("name: starter\n", f"name: {name}\n", 1)
    files = {
        "flows.yaml": f"# yaml-language-server: $schema={SCHEMA_FILE}\n{flows}",
        "flows_test.yaml": read_text(source / "flows_test.yaml"),
        SCHEMA_FILE: json.dumps(json_schema(), indent=1) + "\n",
    }
    try:
        _check_room(folder, list(files))
        folder.mkdir(parents=True, exist_ok=True)
        _add_lines(started, ".gitignore", _IGNORED)
        if variable := _SECRET.get(starter):
            _add_lines(started, ".env", [f"{variable}={secrets.token_hex(24)}"], mode=0o600)
        for file, text in files.items():
            with (folder / file).open("x", encoding="utf-8") as out:
                out.write(text)
            started.created.append(file)
    except OSError as error:
        raise UserError(f"cannot write {error.filename}: {error.strerror}") from None
    return started


def _service_name(folder: Path) -> str:
    """One that CloudFormation takes in a stack's name."""
    written = folder.resolve().name
    plain = unicodedata.normalize("NFKD", written).encode("ascii", "ignore").decode()
    name = "-".join(re.findall(r"[A-Za-z0-9]+", plain))
    if not name[:1].isalpha() or len(name) > _MOST_NAME_LENGTH:
        rule = f"start with a letter from A to Z and have at most {_MOST_NAME_LENGTH} characters"
        raise UserError(f'"{written}" cannot name a service: the name must {rule}')
    return name


def _check_room(folder: Path, files: list[str]) -> None:
    if folder.exists() and not folder.is_dir():
        raise UserError(f"{folder} is a file; choose another name")
    taken = [folder / file for file in files if os.path.lexists(folder / file)]
    if taken:
        raise UserError(f"{taken[0]} is there already, and init overwrites nothing; choose another folder")
    for file in folder.glob("*.y*ml"):
        if file.is_file() and re.search(r"^flows\s*:", read_text(file), re.MULTILINE):
            raise UserError(f"{file} already makes this folder a service; choose another folder")


def _add_lines(started: Started, file: str, lines: list[str], mode: int = 0o666) -> None:
    """Adds those that the file lacks. A `NAME=value` line is known by its name."""
    path = started.folder / file
    existed = path.exists()
    try:
        text = path.read_text(encoding="utf-8-sig") if existed else ""
    except UnicodeDecodeError:
        # Added lines would garble a UTF-16 file, and git reads none of one.
        raise UserError(f"{path} is not UTF-8, so init cannot add to it; save it as UTF-8") from None
    present = {line.removeprefix("export ").partition("=")[0].strip() for line in text.splitlines()}
    if missing := [line for line in lines if line.partition("=")[0] not in present]:
        path.touch(mode)
        with path.open("a", encoding="utf-8") as out:
            out.write("\n" * (text[-1:] not in ("", "\n")) + "\n".join(missing) + "\n")
        (started.extended if existed else started.created).append(file)
