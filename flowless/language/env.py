"""A service's declared variables, and where each one's value comes from."""

from __future__ import annotations

import io
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from flowless.language.models import EnvEntry
from flowless.language.nodes import PLACEHOLDER, Node
from flowless.language.problems import LoadError, Position, Problem, Problems, did_you_mean
from flowless.language.references import References
from flowless.language.text_files import read_text
from flowless.runtime.credentials import is_credential
from flowless.runtime.scalars import typed_scalar

ENVIRONMENT = "the environment"


@dataclass(frozen=True)
class Variable:
    name: str
    at: Position
    default: str | None
    """From the flow files: the declaration's default, or the stage's value."""
    required: bool
    source: str | None
    """`ssm:…` or `secretsmanager:…`, which a deployed function reads at run time."""
    given: str | None
    """From the environment or an env file. It must stay out of templates and bundles."""
    origin: str
    """Where the value came from, in words."""
    secret: bool | None = None
    """Whether to mask its value, if the user said."""
    written: str | None = None
    """The declaration's default, which is the same in all stages."""

    @property
    def value(self) -> str | None:
        return self.default if self.given is None else self.given

    def __repr__(self) -> str:
        return f"Variable({self.name}, from {self.origin})"


class Environment:
    def __init__(
        self,
        entries: Iterable[EnvEntry],
        stage_values: Mapping[str, Node],
        layers: Sequence[tuple[str, Mapping[str, str]]],
        problems: Problems,
    ) -> None:
        """`layers` are named sources of values, and the first that has a name wins."""
        self._problems = problems
        self._layers = layers
        self.variables: dict[str, Variable] = {}
        self.references = References()
        self.in_use: dict[str, Position] = {}
        """Names that some `${NAME}` refers to."""
        for entry in entries:
            self.variables.setdefault(entry.name, _variable(entry, stage_values.get(entry.name), layers))
        for name, node in stage_values.items():
            self.check_declared(name, node)

    @cached_property
    def values(self) -> dict[str, str]:
        return {name: v.value for name, v in self.variables.items() if v.value is not None}

    def given(self, names: Collection[str]) -> dict[str, str]:
        """The values that the environment and the env files have for these names, declared or not."""
        return {name: values[name] for _, values in self._layers[::-1] for name in names if name in values}

    def check_declared(self, name: str, node: Node, offset: int | None = None) -> bool:
        if name not in self.variables:
            at = node.at if offset is None else node.position_of(offset)
            self._problems.add(at, self.explain_undeclared(name))
        return name in self.variables

    def explain_undeclared(self, name: str) -> str:
        hint = did_you_mean(name, self.variables) or f"; add `- name: {name}` under env:"
        return f'env "{name}" is not declared{hint}'

    def record_placeholder(self, name: str, node: Node, offset: int) -> None:
        if self.check_declared(name, node, offset) and name not in self.in_use:
            self.in_use[name] = node.position_of(offset)

    def use(self, node: Node) -> list[str]:
        """A scalar as text and variable names in turn."""
        for match in PLACEHOLDER.finditer(node.text):
            self.record_placeholder(match[1], node, match.start())
        return PLACEHOLDER.split(node.text)

    def resolve_now(self, node: Node, is_route: bool = False) -> Node:
        """The scalar with its `${NAME}`s filled in, for a value that shapes infrastructure."""
        if "${" not in node.text or len(parts := self.use(node)) == 1:
            return node
        is_whole = len(parts) == 3 and not parts[0] and not parts[2]
        parts[1::2] = [self._value_now(name, node.at, is_route) for name in parts[1::2]]
        text = "".join(parts)
        return Node(typed_scalar(text) if is_whole else text, node.at, text)

    def read_arn(self, node: Node, form: str) -> Node:
        """The node, or the placeholder of the reference that it is."""
        return self.references.read(self._filled(node), form)

    def _filled(self, node: Node) -> Node:
        if node.is_scalar:
            return self.resolve_now(node)
        if isinstance(node.value, list):
            return replace(node, value=list(map(self._filled, node.value)))
        # In the text of an Fn::Sub, `${Name}` is CloudFormation's own.
        return replace(
            node, value={k: it if k == "Fn::Sub" else self._filled(it) for k, it in node.value.items()}
        )

    def _value_now(self, name: str, at: Position, is_route: bool) -> str:
        variable = self.variables.get(name)
        if variable and _is_secret(variable, is_route):
            text = f"env {name} is a secret, and this value is written into the stack"
            if is_route:
                text += (
                    "; write {secret} in its place, and begin the flow with a validate block whose rule is "
                    f"secureCompare(vars.secret, env.{name})"
                )
            is_guess = not (variable.source or variable.secret)
            self._problems.add(at, text + "; if it is no secret, declare it with secret: false" * is_guess)
        elif variable and variable.value is None:
            self._problems.add(at, f"env {name} has no value, and this one is needed at build time")
        elif variable and variable.value is not None:
            return variable.value
        return f"${{{name}}}"

    def missing(self, secrets_too: bool) -> list[Problem]:
        """What stops a run here. A build needs none of it: the values travel as parameters."""
        problems = []
        for name, variable in self.variables.items():
            lacks = (
                variable.given is None
                if variable.required
                else variable.value is None and name in self.in_use
            )
            if lacks and (secrets_too or not variable.source):
                at = variable.at if variable.required else self.in_use[name]
                problems.append(Problem(at, f"env {name} has no value; set it in the environment or in .env"))
        return problems


def _is_secret(variable: Variable, is_route: bool) -> bool:
    """Stricter than masking, since subnets, buckets and the like come from the environment too."""
    if variable.source or variable.secret is not None:
        return bool(variable.source or variable.secret)
    if variable.given in (None, variable.default):
        return False
    looks_random = re.search(
        r"(?=[a-zA-Z]*\d)[a-zA-Z\d]{16}|[\da-f]{8}(-[\da-f]{4}){3}", variable.given or ""
    )
    is_key = variable.name.upper().endswith("KEY")
    return is_credential(variable.name) or (is_route and bool(is_key or looks_random))


def _variable(
    entry: EnvEntry, staged: Node | None, layers: Sequence[tuple[str, Mapping[str, str]]]
) -> Variable:
    default = staged.text if staged else entry.default
    unset = "the stage's env" if staged else "nowhere" if default is None else "its default"
    origin, given = next(
        ((name, values[entry.name]) for name, values in layers if entry.name in values), (unset, None)
    )
    if entry.required and given == "":
        # CI gives empty text for a secret that nobody defined, and an empty key would sign anything.
        origin, given = unset, None
    required = entry.required and not staged
    return Variable(
        entry.name,
        entry.at("name"),
        default,
        required,
        entry.source,
        given,
        origin,
        entry.secret,
        entry.default,
    )


def env_files(root: Path, stage: str, listed: Sequence[Path], environ: Mapping[str, str]) -> list[Path]:
    """The files that a stage reads, the strongest first. A laptop's `.env` never reaches another stage."""
    folders = [root, Path()]
    files = [folder / f".env.{stage}" for folder in folders]
    if stage == "dev":
        named = [Path(environ["OCTO_ENV_FILE"])] if environ.get("OCTO_ENV_FILE") else []
        files += [*reversed(listed), *named, *(folder / ".env" for folder in folders)]
    return list(dict.fromkeys(files))


def read_env_file(path: Path) -> dict[str, str]:
    """Raises LoadError, which never quotes the file."""
    from dotenv.parser import parse_stream

    values, problems = {}, []
    for binding in parse_stream(io.StringIO(read_text(path))):
        if binding.key is not None and binding.value is not None:
            values[binding.key] = binding.value
        elif binding.error or binding.key is not None:
            text = binding.original.string
            line = binding.original.line + text[: len(text) - len(text.lstrip())].count("\n")
            problems.append(Problem(Position(str(path), line), "expected NAME=value, with any quotes closed"))
    if problems:
        raise LoadError(problems)
    return values
