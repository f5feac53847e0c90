"""Reads a flow file, or a folder of them, into one service."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from flowless.language.aws_settings import AwsSettings
from flowless.language.entries import Entry, read_entries, read_entry
from flowless.language.env import ENVIRONMENT, Environment, env_files, read_env_file
from flowless.language.models import (
    STAGE,
    ComponentEntry,
    EnvEntry,
    FileEntry,
    FlowEntry,
    ResourcesEntry,
    ServiceEntry,
    TemplateEntry,
)
from flowless.language.nodes import Node
from flowless.language.problems import LoadError, Position, Problem, Problems, UserError, unknown
from flowless.language.queue_settings import QueueEntry
from flowless.language.stages import read_aws, stage_env, stages_in
from flowless.language.text_files import read_text
from flowless.language.yaml_reader import parse_yaml

Named = TypeVar("Named", bound=Entry)

YAML_SUFFIXES = (".yaml", ".yml")
_TOP_LEVEL_KEY = re.compile(rf"""^["']?({"|".join(FileEntry.model_fields)})["']?\s*:""", re.MULTILINE)


@dataclass
class ServiceFiles:
    """What a service's files say, for one stage."""

    name: str
    at: Position
    stage: str
    stages: list[str]
    """Those that the service's `aws.stages` names."""
    root: Path
    files: list[Path]
    """Every file that was read or looked for."""
    included: list[Path]
    """The flow files that `include` has added."""
    env_files: list[Path]
    """Every env file, of any stage, that the flow files name or that this stage looks for."""
    env: Environment
    aws: AwsSettings
    flow_aws: dict[str, AwsSettings]
    connectors: dict[str, ComponentEntry]
    processors: dict[str, ComponentEntry]
    flows: dict[str, FlowEntry]
    queues: dict[str, QueueEntry]
    templates: dict[str, TemplateEntry]

    def explain_missing_template(self, name: str) -> str:
        if not self.templates:
            return f'unknown template "{name}"; declare it under resources.templates'
        return unknown("template", name, self.templates)

    def folder_of(self, at: Position) -> Path:
        """Where the files are that a setting at this place names."""
        return Path(at.file).parent if Path(at.file) in self.included else self.root

    def read_resource(self, name: str, at: Position, problems: Problems) -> str | None:
        """The text of a file under the folder of the flow file that names it."""
        folder = self.folder_of(at)
        path = _inside(folder, name, at, problems)
        if path is None:
            return None
        self.files.append(path)
        if not os.path.isfile(path):
            problems.add(at, f'there is no file "{name}" in {folder}')
            return None
        with _collecting(problems):
            return read_text(path)
        return None


def is_flow_name(path: Path) -> bool:
    """Whether a folder's file of this name is read as part of its service."""
    return _is_yaml(path) and not is_suite_name(path)


def is_suite_name(path: Path) -> bool:
    return _is_yaml(path) and path.stem.endswith("_test")


def _is_yaml(path: Path) -> bool:
    return path.suffix.lower() in YAML_SUFFIXES and not path.name.startswith(".")


def flow_files(path: Path) -> list[Path]:
    if not os.path.exists(path):
        raise UserError(f"{path}: no such file or folder")
    if not path.is_dir():
        return [path]
    return sorted(file for file in path.iterdir() if is_flow_name(file) and file.is_file())


def load_service(
    path: Path, stage: str, problems: Problems, env: Mapping[str, str] | None = None
) -> ServiceFiles:
    """Read what can be read, and add the rest to `problems`. `env` outranks every other value."""
    if not re.fullmatch(STAGE, stage):
        raise UserError(f'stage "{stage}" must be letters, digits and hyphens')
    files = flow_files(path)
    root = path if path.is_dir() else path.parent
    parts = _read_files(files, path.is_dir(), problems)
    own = len(files)
    # The list grows as included files include others.
    for part in parts:
        parts += _included(part, files, problems)

    services = [part.service for part in parts if part.service]
    service_node = _only(services, "service", problems)
    aws_nodes = [part.aws for part in parts] + [node.get("aws") for node in services]
    aws_node = _only([node for node in aws_nodes if node], "aws", problems)

    resources = [
        r for part in parts if part.resources and (r := read_entry(ResourcesEntry, part.resources, problems))
    ]
    listed = [
        _inside(root, name, r.at("env", i), problems) for r in resources for i, name in enumerate(r.env)
    ]
    dotenvs = env_files(root, stage, list(dict.fromkeys(filter(None, listed))), os.environ)
    layers: list[tuple[str, Mapping[str, str]]] = [(ENVIRONMENT, {**os.environ, **(env or {})})]
    for dotenv in filter(os.path.isfile, dotenvs):
        with _collecting(problems):
            layers.append((str(dotenv), read_env_file(dotenv)))
    for part in parts:
        if part.env and isinstance(part.env.value, dict):
            problems.add(part.env.at, '"env" is a list, with entries such as `- {name: A, default: b}`')
            part.env = None
    declared = [entry for part in parts for entry in read_entries(EnvEntry, part.env, problems)]
    environment = Environment(declared, stage_env(aws_node, stage, problems), layers, problems)
    resolve = environment.resolve_now

    def merged(model: type[Named], key: str, name: Callable[[Named], str]) -> dict[str, Named]:
        entries: dict[str, Named] = {}
        for part in parts:
            for entry in read_entries(model, getattr(part, key), problems, resolve):
                if (first := entries.setdefault(name(entry), entry)) is not entry:
                    problems.add(entry.at(), f'{key[:-1]} "{name(entry)}" is already defined at {first.at()}')
        return entries

    for part in parts:
        for entry in part.queues.value if part.queues and isinstance(part.queues.value, list) else ():
            if arn := entry.get("arn"):
                is_fifo = (fifo := entry.get("fifo")) and fifo.value is True
                entry.value["arn"] = environment.read_arn(arn, "sqs:*.fifo" if is_fifo else "sqs:*")
    service = read_entry(ServiceEntry, service_node, problems, resolve) if service_node else None
    flows = merged(FlowEntry, "flows", lambda flow: flow.name)
    if not problems.count and not parts:
        raise UserError(f"{path}: no flow files here; `flowless init NAME` starts a service")
    if not service_node:
        problems.add(parts[0].at() if parts else Position(str(path)), "`service: {name: ...}` is missing")
    templates = [entry for r in resources for entry in read_entries(TemplateEntry, r.templates, problems)]
    aws = read_aws([aws_node], stage, problems, resolve)
    return ServiceFiles(
        name=service.name if service else "unnamed",
        at=service.at("name") if service else Position(str(path)),
        stage=stage,
        stages=list(stages_in(aws_node, Problems())),
        root=root,
        files=[*files, *dotenvs],
        included=files[own:],
        env_files=[*dotenvs, *filter(None, listed)],
        env=environment,
        aws=aws,
        flow_aws={
            name: read_aws([aws_node, flow.aws], stage, problems, resolve) if flow.aws else aws
            for name, flow in flows.items()
        },
        connectors=merged(ComponentEntry, "connectors", lambda connector: connector.name),
        processors=merged(ComponentEntry, "processors", lambda processor: processor.name),
        flows=flows,
        queues=merged(QueueEntry, "queues", lambda queue: queue.subject),
        templates={entry.name or entry.resource: entry for entry in reversed(templates)},
    )


def _included(part: FileEntry, files: list[Path], problems: Problems) -> list[FileEntry]:
    """Reads those of its `include` that are not among the files yet, and adds them there."""
    if part.include is None or part.include.value is None:
        return []
    found = []
    for node in part.include.value if isinstance(part.include.value, list) else [part.include]:
        if not node.is_scalar or not node.text or "\0" in node.text or os.path.isabs(node.text):
            problems.add(node.at, '"include" lists files and folders, by their paths from this file')
            continue
        path = Path(os.path.normpath(Path(node.at.file).parent / node.text))
        if not path.exists() or not (listed := flow_files(path)):
            # Whatever it defines would be reported as missing.
            raise LoadError([*problems.all, Problem(node.at, f"there is no flow file at {path}")])
        known = set(map(os.path.realpath, files))
        new = [file for file in listed if os.path.realpath(file) not in known]
        files += new
        found += _read_files(new, path.is_dir(), problems)
    for each in found:
        for key in ("service", "aws"):
            if node := getattr(each, key):
                problems.add(
                    node.at, f'an included file cannot have "{key}"; move what is shared to a file of its own'
                )
                setattr(each, key, None)
    return found


def _read_files(files: list[Path], in_folder: bool, problems: Problems) -> list[FileEntry]:
    parts = []
    unreadable = Problems()
    for file in files:
        with _collecting(unreadable):
            text = read_text(file)
            if in_folder and not _is_flow_file(text):
                problems.add(Position(str(file)), "skipped, since it is not a flow file", "notice")
            elif part := read_entry(FileEntry, parse_yaml(text, str(file), problems), problems):
                parts.append(part)
    if unreadable.count:
        # Whatever those files define would be reported as missing.
        raise LoadError([*unreadable.all, *problems.all])
    return parts


def _is_flow_file(text: str) -> bool:
    if _TOP_LEVEL_KEY.search(text):
        return True
    try:
        document = parse_yaml(text, "", Problems())
    except LoadError:
        return False
    return any(document.get(key) for key in FileEntry.model_fields)


def _only(nodes: list[Node], key: str, problems: Problems) -> Node | None:
    for node in nodes[1:]:
        problems.add(node.at, f'"{key}" is already given at {nodes[0].at}; a service has one')
    return nodes[0] if nodes else None


def _inside(root: Path, name: str, at: Position, problems: Problems) -> Path | None:
    if "\0" not in name and Path(os.path.realpath(root / name)).is_relative_to(root.resolve()):
        return root / name
    problems.add(at, f'"{name}" is outside the service\'s folder')
    return None


@contextmanager
def _collecting(problems: Problems) -> Iterator[None]:
    try:
        yield
    except LoadError as error:
        problems.extend(error.problems)
