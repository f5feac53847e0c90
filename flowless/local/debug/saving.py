"""Saves a recorded run as a suite of one case."""

from __future__ import annotations

import re
import shlex
import subprocess
import sys
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from os.path import relpath
from pathlib import Path
from typing import Any, NamedTuple

from flowless.compiler.env_config import redactor_of
from flowless.compiler.service import Function
from flowless.language.loader import flow_files, is_suite_name
from flowless.language.problems import UserError
from flowless.local.debug.calls import readable
from flowless.local.debug.masks import Mask, parsed
from flowless.local.debug.recorder import WAITS
from flowless.local.debug.records import VALUE_BYTES, PassRecord, RunRecord, Shortened, Snapshot
from flowless.runtime.credentials import MASK
from flowless.runtime.utc import utc_text
from flowless.runtime.values import dumps, from_json

Json = dict[str, Any]

_REHEARSAL_SECONDS = 120
_TOO_LARGE = f"over {VALUE_BYTES // 1024} KB, which is more than is kept"
CLIENT_HEADERS = re.compile(
    r"host|connection|content-length|transfer-encoding|accept-encoding|user-agent|sec-.*", re.IGNORECASE
)
"""Those that a client adds by itself."""


class Request(NamedTuple):
    method: str
    target: str
    headers: Sequence[tuple[str, str]]
    body: bytes

    @property
    def data(self) -> Json:
        headers = {name.lower(): value for name, value in self.headers}
        return {"headers": headers, "body": readable(self.body, headers)}


@dataclass
class RecordedRuns:
    """A message's way through a flow: one run, and those in which it went on after waits."""

    function: Function
    records: list[RunRecord]
    started: float
    error: str | None
    """Of its last run."""
    request: Request | None = None
    mocked: Set[str] = frozenset()
    """The blocks that were mocked in these very runs, as `flow:node`."""

    @property
    def mask(self) -> Mask:
        return Mask(self.function, self.records, self.request and self.request.data)


class Saved(NamedTuple):
    path: Path
    text: str
    mocked: list[str]
    command: str


def save_case(
    recorded_runs: RecordedRuns, name: str, config: Path, env: Mapping[str, str] | None = None
) -> Saved:
    """The case is written only once it has passed. It holds `env`, but for secrets. Raises UserError."""
    service, name = recorded_runs.function.service, " ".join(name.split())
    if not (stem := "-".join(re.findall(r"[^\W_]+", name.lower()))[:60]):
        raise UserError("give the case a name, with letters or digits in it")
    path = _suites_folder(service.files.root) / f"{stem}_test.yaml"
    if path.exists():
        raise UserError(f"{path.name} exists already; give the case another name")
    place = {"config": str(config), "stage": service.stage, "env": dict(env or {})}
    redact, declared = redactor_of(service.files.env), service.files.env.variables
    harmless = {
        key: value for key, value in (env or {}).items() if key in declared and redact(value) == value
    }
    answer = _rehearse({**place, "name": name, "caseEnv": harmless, **_script(recorded_runs)})
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(answer["text"])
    except OSError as error:
        raise UserError(f"cannot write {path}: {error.strerror}") from None
    command = ["flowless", "test", relpath(path)]
    command += ["--config", relpath(config)] * (config.is_file() and len(flow_files(config.parent)) > 1)
    command += ["--stage", service.stage] * (service.stage != "dev")
    return Saved(Path(relpath(path)), answer["text"], answer["mocked"], shlex.join(command))


def _suites_folder(root: Path) -> Path:
    has_suites = (folder for folder in (root, root / "tests") if any(map(is_suite_name, folder.glob("*"))))
    return next(has_suites, root)


def _rehearse(script: Json) -> Json:
    """In a process of its own, since a case's guard on the network would stop this one's runs too."""
    command = [sys.executable, "-P", "-m", "flowless.local.testing.rehearsal"]
    try:
        done = subprocess.run(
            command, input=dumps(script).encode(), capture_output=True, timeout=_REHEARSAL_SECONDS
        )
    except subprocess.TimeoutExpired:
        raise UserError(f"the case did not end within {_REHEARSAL_SECONDS}s, so it was not saved") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise UserError(f"the case could not be tried, so it was not saved: {cause}")
    answer: Json = from_json(done.stdout.decode().strip().rpartition("\n")[2])
    if "problem" in answer:
        raise UserError(answer["problem"])
    return answer


def _script(recorded_runs: RecordedRuns) -> Json:
    """All that the rehearsal may know, and so all that can reach the file. It is masked."""
    records, mask = recorded_runs.records, recorded_runs.mask
    if not records[0].input.is_whole:
        raise UserError(f"the run's message is {_TOO_LARGE}; try it with a smaller one")
    passes = sorted((each for record in records for each in record.passes), key=lambda each: each.ended)
    counts: dict[str, int] = {}
    for block, count in (pair for record in records for pair in record.counts.items()):
        counts[block] = counts.get(block, 0) + count
    message = mask.message(records[0].input)
    request = recorded_runs.request
    entries = [{"request": each} for each in _requests(request, mask)] if request else []
    return {
        "flow": recorded_runs.function.name,
        "now": utc_text(recorded_runs.started),
        "entries": [*entries, {"input": _input(message)}],
        "passes": [_pass(each, mask) for each in passes],
        "counts": counts,
        "mocked": sorted(recorded_runs.mocked),
        "outputs": [_output(record.output, records[0].input, mask) for record in (records[0], records[-1])],
        "error": recorded_runs.error and mask.text(recorded_runs.error),
        "stillWaits": bool(passes) and passes[-1].ending == WAITS,
    }


def _requests(request: Request, mask: Mask) -> list[Json]:
    """The ways to write it, the most readable first. A signature holds only for the very text."""
    headers = {name: value for name, value in request.headers if not CLIENT_HEADERS.fullmatch(name)}
    entry: Json = {"method": request.method, "path": mask.text(request.target)}
    shown_headers = mask.value(headers)
    for name in (name for name in headers if name.lower() == "cookie"):
        # The flow may look for a cookie by its name.
        names = (pair.partition("=")[0].strip() for pair in headers[name].split(";") if "=" in pair)
        shown_headers[name] = "; ".join(f"{mask.text(each)}={MASK}" for each in names)
    entry |= {"headers": shown_headers} if headers else {}
    try:
        text = request.body.decode()
    except UnicodeDecodeError:
        return []
    try:
        shown = mask.value(data := from_json(text))
    except ValueError:
        return [{**entry, "text": mask.text(text)} if text else entry]
    as_text = [{**entry, "text": text}] if shown == data else []
    return [{**entry, "data": shown}, *as_text]


def _input(message: Json) -> Json:
    body = message["body"]
    is_text = message["raw"] and "encoding" not in body
    entry = {"data": body["rawData"], "contentType": body["contentType"]} if is_text else {"data": body}
    return {**entry, "vars": message["vars"]} if message["vars"] else entry


def _output(output: Snapshot, input: Snapshot, mask: Mask) -> Json:
    set_here = {name: text for name, text in output.vars.items() if input.vars.get(name) != text}
    return {"body": mask.json(output.body), "raw": output.raw, "set": mask.vars(set_here)}


def _pass(this: PassRecord, mask: Mask) -> Json:
    before, after = this.before, this.after or this.before
    given = mask.message(before)
    changed = {name: text for name, text in after.vars.items() if before.vars.get(name) != text}
    has_new_body = after[:2] != before[:2]
    texts = [*changed.values(), this.error, after.body if has_new_body else ""]
    plain_vars = {name: parsed(before.vars[name]) for name in given["vars"].keys() & before.vars.keys()}
    return {
        "block": this.block,
        "ending": this.ending,
        "lane": this.lane,
        "given": given,
        "vars": mask.vars(changed),
        **({"body": mask.json(after.body), "raw": after.raw} if has_new_body else {}),
        "error": this.error and mask.json(this.error),
        "isWhole": not any(isinstance(text, Shortened) for text in texts),
        "hasCalls": bool(this.calls),
        "isMasked": (given["body"], given["vars"]) != (parsed(before.body), plain_vars),
    }
