"""Reads a `schema` setting, and the files that it refers to, into one set of named schemas."""

from __future__ import annotations

import json
import re
from copy import deepcopy
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote, unquote

import jsonschema_rs
from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with

from flowless.plugin import from_json, to_json
from flowless.plugin.planning import LoadError, Position, Site, did_you_mean, parse_yaml

LATEST = "https://json-schema.org/draft/2020-12/schema"
_DIALECTS = (
    LATEST,
    "https://json-schema.org/draft/2019-09/schema",
    *(f"http://json-schema.org/draft-0{number}/schema" for number in (7, 6, 4)),
)
_FOLDER = "file:///service/"
"""Stands for the service's folder, so that a reference is resolved as in a browser."""
_INLINE = f"{_FOLDER}.inline"
_PLACING = ("$schema", "$id", "id", "$anchor", "$defs", "definitions")
"""Keywords that only help references to find their way."""
_MISSPELT = (
    *("additionalProperties", "allOf", "anyOf", "const", "enum", "format", "items", "maxItems", "maxLength"),
    *("maximum", "minItems", "minLength", "minimum", "oneOf", "pattern", "properties", "required", "type"),
    *("uniqueItems", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "$ref"),
)


class _Mistake(Exception):
    """Without arguments, it has been reported already."""


class SchemaSet:
    """Each part is the target of some `$ref`, or the root."""

    def __init__(self, site: Site, written: Any) -> None:
        self._site = site
        self._documents: dict[str, Resource[Any]] = {}
        self._seen: dict[int, dict[str, Any]] = {}
        self._names: dict[int, str] = {}
        self._parts: dict[str, Any] = {}
        self._links: list[tuple[dict[str, Any], str]] = []
        self.dialect = ""
        address = _FOLDER + quote(written, "/#") if isinstance(written, str) else _INLINE
        if address == _INLINE:
            self._add_document(address, deepcopy(written), "the schema")
        resolver = Registry(retrieve=self._retrieve).resolver()  # type: ignore[call-arg]
        self.root = self._follow(address, resolver, written if isinstance(written, str) else site.flow.name)
        for schema in self._seen.values():
            for keyword in _PLACING:
                schema.pop(keyword, None)
        self.longest_required = max((len(_required(each)) for each in self._seen.values()), default=0)

    def parts(self, prefix: str) -> dict[str, Any]:
        """By name. A reference to one is the prefix and its name."""
        for schema, name in self._links:
            schema["$ref"] = prefix + name
        return deepcopy(self._parts)

    def text(self) -> str:
        """As one schema."""
        root = {"$ref": f"#/definitions/{self.root}"}
        return to_json(
            {"$schema": self.dialect, "allOf": [root], "definitions": self.parts("#/definitions/")}
        )

    def _follow(self, reference: str, resolver: Any, written: str) -> str:
        try:
            target = resolver.lookup(reference)
        except (Unresolvable, ValueError, TypeError) as error:
            cause: BaseException | None = error
            while cause and not isinstance(cause, _Mistake):
                cause = cause.__cause__
            raise cause or _Mistake(f'the reference "{written}" leads nowhere') from None
        if id(target.contents) not in self._names:
            self._check(target.contents, f'"{written}"')
            last = PurePosixPath(unquote(written).replace("#", "/")).name
            name = re.sub(r"[^\w-]", "_", re.sub(r"(\.schema)?\.(json|ya?ml)$", "", last), flags=re.ASCII)
            while not name or name in self._parts:
                name += "_"
            self._names[id(target.contents)], self._parts[name] = name, target.contents
            self._visit(specification_with(self.dialect).create_resource(target.contents), target.resolver)
        return self._names[id(target.contents)]

    def _visit(self, resource: Resource[Any], resolver: Any) -> None:
        schema = resource.contents
        if not isinstance(schema, dict) or id(schema) in self._seen:
            return
        self._seen[id(schema)] = schema
        self._check_keywords(schema)
        if "$ref" in schema:
            self._links.append((schema, self._follow(schema["$ref"], resolver, schema["$ref"])))
        for part in resource.subresources():
            self._visit(part, resolver.in_subresource(part) if isinstance(part.contents, dict) else resolver)

    def _check_keywords(self, schema: dict[str, Any]) -> None:
        """JSON Schema ignores a keyword that it does not know, so a slip would let everything pass."""
        for key in schema:
            if key in ("$dynamicRef", "$recursiveRef"):
                raise _Mistake(f'"{key}" is not supported; use "$ref"')
            if key == "nullable":
                self._site.warn(
                    'JSON Schema ignores "nullable"; add "null" to the list under "type"', "schema"
                )
            elif key not in _MISSPELT and (hint := did_you_mean(key, _MISSPELT)) and not _is_keyword(key):
                self._site.warn(f'JSON Schema ignores the unknown keyword "{key}"{hint}', "schema")

    def _retrieve(self, address: str) -> Resource[Any]:
        if address not in self._documents:
            if not address.startswith(_FOLDER):
                raise _Mistake(
                    f'"{address.removeprefix("file://")}" is not in the service\'s folder, and no schema is '
                    "fetched; save it there, and refer to it by its path"
                )
            name = unquote(address.removeprefix(_FOLDER))
            self._add_document(address, self._read(name), name)
        return self._documents[address]

    def _read(self, name: str) -> Any:
        site = self._site
        if (text := site.read_file(name, "schema")) is None:
            raise _Mistake
        file = str(site.service.files.folder_of(site.position("schema")) / name)
        if name.lower().endswith((".yaml", ".yml")):
            try:
                return parse_yaml(text, file, site.problems).plain()
            except LoadError as error:
                site.problems.extend(error.problems)
                raise _Mistake from None
        try:
            return from_json(text)
        except ValueError as error:
            at = Position(file, getattr(error, "lineno", 1), getattr(error, "colno", 1))
            site.problems.add(at, f"this is not JSON: {error}")
            raise _Mistake from None

    def _add_document(self, address: str, document: Any, name: str) -> None:
        if not isinstance(document, dict):
            raise _Mistake(f"{name} must be a map, as in {{type: object}}")
        stated = str(document.get("$schema", self.dialect or LATEST))
        dialect = next((each for each in _DIALECTS if each.partition(":")[2] in stated), None)
        if dialect is None:
            raise _Mistake(f'{name} has the unknown "$schema" {stated}; the latest is {LATEST}')
        if self.dialect not in ("", dialect):
            raise _Mistake(f'{name} has another "$schema" than the schema that refers to it')
        self.dialect = dialect
        self._check(document, name)
        self._documents[address] = specification_with(dialect, DRAFT202012).create_resource(document)

    def _check(self, schema: Any, name: str) -> None:
        try:
            whole = {**schema, "$schema": self.dialect} if isinstance(schema, dict) else schema
            jsonschema_rs.meta.validate(json.loads(to_json(whole)))
        except jsonschema_rs.ValidationError as error:
            place = "".join(f"/{step}" for step in error.instance_path) or "its top"
            raise _Mistake(f"{name} is not a JSON Schema: at {place}, {error.message[:200]}") from None


def _required(schema: dict[str, Any]) -> list[str]:
    return list(schema.get("required", ()))


def _is_keyword(key: str) -> bool:
    from jsonschema_specifications import REGISTRY

    return any(key in resource.contents.get("properties", ()) for resource in REGISTRY.values())


def read_schema(site: Site, written: Any) -> SchemaSet | None:
    """None after reporting why not."""
    try:
        found = SchemaSet(site, written)
        jsonschema_rs.JsonTextValidator(found.text(), offline=True)
    except _Mistake as mistake:
        for text in mistake.args:
            site.problem(text, "schema")
    except jsonschema_rs.ValidationError as error:
        site.problem(f"the schema cannot be used: {error.message[:200]}", "schema")
    else:
        return found
    return None
