"""The folder that `flowless build` writes, and from which any stage can be deployed."""

from __future__ import annotations

import hashlib
import json
import os
import re
import zipfile
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from pydantic_core import to_json

from flowless import __version__
from flowless.aws.build import Build, build, with_bundles
from flowless.aws.bundle.archive import Archive
from flowless.aws.bundle.bundler import Bundle
from flowless.aws.stack import keeper
from flowless.aws.stack.functions import HANDLER
from flowless.compiler import names
from flowless.compiler.service import Function, Service
from flowless.compiler.stage_values import PREFIX
from flowless.language.problems import LoadError, UserError

_SOURCES = "service/files.zip"
"""The service's files, from which a deploy makes its stage's template."""


def write_build(service: Service, path: Path, folder: Path, say: Callable[[str], None]) -> dict[str, Any]:
    """Write the zips, `template.json` and `manifest.json`. `path` is the service's. Gives the manifest."""
    for function in service.functions.values():
        if not function.make_portable():
            say(
                f'warning: flow "{function.name}" has so many names of its stage that its zip serves no other'
            )
    built = build(service, say)
    files = _file_names(list(built.bundles))
    functions = {}
    for flow, bundle in built.bundles.items():
        own = service.functions.get(flow)
        aws = own.aws if own else service.files.aws
        functions[flow] = {
            "zip": files[flow],
            "handler": HANDLER,
            "runtime": aws.runtime,
            "architecture": aws.architecture,
            "bytes": bundle.size,
            "key": built.keys[flow],
            "sha256": bundle.digest,
            **({"module": _source_digest(own), "environment": own.module.variables} if own else {}),
        }
    sources, start = _sources(service, path)
    manifest = {
        "version": 1,
        "flowless": __version__,
        "stage": service.stage,
        "path": start,
        "functions": functions,
    }
    try:
        (folder / _SOURCES).parent.mkdir(parents=True, exist_ok=True)
        for flow, bundle in built.bundles.items():
            (folder / files[flow]).write_bytes(b"".join(bundle.chunks))
        (folder / _SOURCES).write_bytes(b"".join(Archive().extended(sources).chunks))
        for name, data in (("template.json", built.template), ("manifest.json", manifest)):
            (folder / name).write_bytes(to_json(data, indent=1, ensure_ascii=True) + b"\n")
    except OSError as error:
        raise UserError(f"cannot write {error.filename or folder}: {error.strerror}") from None
    return manifest


class BuildFolder:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._unpacked = ""
        try:
            self._manifest = json.loads(self._read("manifest.json"))
            made_by = self._manifest.get("flowless", "0.2")
        except (ValueError, AttributeError):
            raise UserError(f"{folder / 'manifest.json'} is not one that `flowless build` wrote") from None
        if made_by != __version__:
            raise UserError(
                f"flowless {made_by} built {folder}, and this is {__version__}; deploy it with that version, "
                "or build it again"
            )
        self.stage: str = self._manifest["stage"]

    @contextmanager
    def sources(self) -> Iterator[Path]:
        """The path of the service, in a folder that lasts until the deploy has ended."""
        with TemporaryDirectory(prefix="flowless-") as folder:
            try:
                with zipfile.ZipFile(self._folder / _SOURCES) as archive:
                    archive.extractall(folder)
            except (OSError, zipfile.BadZipFile) as error:
                raise UserError(f"cannot read {self._folder / _SOURCES}: {error}") from None
            self._unpacked = os.path.join(folder, "")
            try:
                yield Path(folder, self._manifest["path"])
            except LoadError as error:
                raise LoadError(
                    replace(
                        each,
                        at=each.at._replace(file=self.as_built(each.at.file)),
                        message=self.as_built(each.message),
                    )
                    for each in error.problems
                ) from None

    def as_built(self, text: str) -> str:
        """The text without the temporary folder, which is gone by the time that anybody reads it."""
        return text.replace(self._unpacked, "")

    def build_for(self, service: Service, say: Callable[[str], None]) -> Build:
        """The built zips, with the template of the service's stage. Its blocks have their deployed keys."""
        entries = self._manifest["functions"]
        bundles = {}
        for flow in filter(None, [*service.functions, keeper.bundle_name(service)]):
            entry = entries.get(flow)
            if reason := "it has no zip" if entry is None else _mismatch(entry, service.functions.get(flow)):
                raise UserError(
                    f'{self._folder} was built for stage {self.stage}, and cannot serve "{flow}" in stage '
                    f"{service.stage}: {reason}. Deploy this stage from the flow files"
                )
            bundles[flow] = Bundle((self._read(entry["zip"]),))
            if bundles[flow].digest != entry["sha256"]:
                raise UserError(f"{self._folder / entry['zip']} has changed since it was built")
        return with_bundles(service, bundles)

    def _read(self, name: str) -> bytes:
        try:
            return (self._folder / name).read_bytes()
        except OSError as error:
            hint = "; give the folder that `flowless build` wrote"
            raise UserError(f"cannot read {self._folder / name}: {error.strerror}{hint}") from None


def _mismatch(entry: dict[str, Any], function: Function | None) -> str:
    if function is None:
        return ""
    for key in ("runtime", "architecture"):
        if (wanted := getattr(function.aws, key)) != entry[key]:
            return f"its {key} is {wanted} here, and the zip's is {entry[key]}"
    is_portable = function.make_portable()
    if _source_digest(function) == entry["module"]:
        return ""
    if not (is_portable and any(name.startswith(PREFIX) for name in entry["environment"])):
        return "the stage's names and its blocks' identities do not fit in the function's environment"
    return "a setting of this stage changes its code, as `metrics: block` or a `${NAME}` in a name does"


def _source_digest(function: Function) -> str:
    return hashlib.sha256(function.source.encode()).hexdigest()


def _sources(service: Service, path: Path) -> tuple[dict[str, bytes], str]:
    """The files that compiling reads, but no env file, and the service's path among them."""
    files = service.files
    root = Path(os.path.abspath(files.root))
    bundled = (file for function in service.functions.values() for file in function.needs.files.values())
    # An installed plugin's files are found again where it is installed.
    own = [file for file in bundled if Path(os.path.abspath(file)).is_relative_to(root)]
    lists = (files.root / "requirements.txt", files.root / "plugins/requirements.txt")
    private = {os.path.realpath(file) for file in files.env_files}
    # A YAML file that is no flow file may hold anything. One that a setting names is listed a second time.
    skipped = Counter(Path(each.at.file) for each in service.notices if each.severity == "notice")
    wanted = {
        os.path.abspath(file)
        for file in (*(Counter(files.files) - skipped), *own, *lists)
        if os.path.isfile(file) and os.path.realpath(file) not in private
    }
    top = os.path.commonpath([root, *map(os.path.dirname, wanted)])
    contents = {Path(file).relative_to(top).as_posix(): Path(file).read_bytes() for file in sorted(wanted)}
    return contents, Path(os.path.abspath(path)).relative_to(top).as_posix()


def _file_names(flows: list[str]) -> dict[str, str]:
    """`<flow>.zip`, unless that is no file name, or only letter case sets it apart from another."""
    uses = Counter(flow.casefold() for flow in flows)
    plain = {flow for flow in flows if re.fullmatch(r"\w[\w. -]{0,59}", flow) and uses[flow.casefold()] == 1}
    return {flow: f"{flow if flow in plain else names.readable_name(flow, limit=64)}.zip" for flow in flows}
