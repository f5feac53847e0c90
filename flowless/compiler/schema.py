"""The JSON Schema of a flow file, for completion and checks in editors."""

from __future__ import annotations

from typing import Any

from pydantic.json_schema import models_json_schema

from flowless.compiler.manual import docstring_of, plain_default, settings_of
from flowless.compiler.registry import Registry
from flowless.compiler.shapes import REQUIRED, Shape
from flowless.language import models
from flowless.language.aws_settings import AwsSettings
from flowless.language.nodes import PLACEHOLDER
from flowless.language.queue_settings import QueueEntry
from flowless.runtime.definitions import Definition

Schema = dict[str, Any]

_TEXT: Schema = {"type": ["string", "number", "boolean"]}
_PLACEHOLDER: Schema = {"type": "string", "pattern": PLACEHOLDER.pattern}
_SCALARS: dict[str, Schema] = {
    "str": _TEXT,
    "int": {"type": "integer"},
    "float": {"type": "number"},
    "bool": {"type": "boolean"},
    "duration": {"type": ["string", "integer"], "pattern": r"^(0|([0-9.]+(ns|us|µs|ms|s|m|h))+)$"},
    "any": {},
    "expression": {"type": "string"},
    "connector": {"type": "string"},
    "chain": {"$ref": "#/definitions/SubFlow"},
    "loop": {"$ref": "#/definitions/SubFlow"},
}
_MODELS = (
    models.FileEntry,
    models.ServiceEntry,
    models.EnvEntry,
    models.ResourcesEntry,
    models.TemplateEntry,
    models.ComponentEntry,
    models.SourceEntry,
    models.FlowEntry,
    QueueEntry,
    AwsSettings,
)


def json_schema(registry: Registry | None = None) -> Schema:
    registry = registry or Registry()
    _, generated = models_json_schema(
        [(m, "validation") for m in _MODELS], ref_template="#/definitions/{model}"
    )
    definitions: dict[str, Schema] = _allow_placeholders(generated["$defs"])
    blocks, sources, connectors = (registry.all(kind) for kind in ("block", "source", "connector"))
    for definition in (*blocks, *sources, *connectors):
        definitions[_name(definition)] = _object(definition.factory, definition.kind)

    stage = {**definitions["AwsSettings"], "properties": dict(definitions["AwsSettings"]["properties"])}
    stage["properties"]["env"] = {"type": "object", "additionalProperties": _TEXT}
    definitions["Stage"] = stage
    definitions["Blocks"] = _list_of("Block")
    sub_flow = _closed({"name": _TEXT, "process": _ref("Blocks")})
    definitions["SubFlow"] = {"if": {"type": "object"}, "then": sub_flow, "else": _ref("Blocks")}
    definitions["Block"] = _block(blocks, definitions)
    component = definitions.pop("ComponentEntry")
    definitions["Processor"] = _typed(component, blocks)
    definitions["Connector"] = _typed(component, connectors, [source.type for source in sources])
    definitions["SourceEntry"] = _typed(definitions["SourceEntry"], sources)
    raw_fields = {
        "FileEntry": {
            "include": {"type": ["array", "string"], "items": {"type": "string"}},
            "service": _ref("ServiceEntry"),
            "env": _list_of("EnvEntry"),
            "resources": _ref("ResourcesEntry"),
            "connectors": _list_of("Connector"),
            "processors": _list_of("Processor"),
            "flows": _list_of("FlowEntry"),
            "queues": _list_of("QueueEntry"),
            "aws": _ref("AwsSettings"),
        },
        "ServiceEntry": {"aws": _ref("AwsSettings")},
        "ResourcesEntry": {"templates": _list_of("TemplateEntry")},
        "AwsSettings": {
            "stages": {
                "type": "object",
                "additionalProperties": _ref("Stage"),
                "description": "Settings and env values that hold in one stage only, by the stage's name.",
            }
        },
        "FlowEntry": {
            "source": _ref("SourceEntry"),
            "process": _ref("SubFlow"),
            "error": _ref("SubFlow"),
            "aws": _ref("AwsSettings"),
        },
    }
    for name, fields in raw_fields.items():
        definitions[name]["properties"].update(fields)
    file = {**definitions.pop("FileEntry"), "title": "flowless flow file"}
    return {"$schema": "http://json-schema.org/draft-07/schema#", **file, "definitions": definitions}


def _ref(name: str) -> Schema:
    return {"$ref": f"#/definitions/{name}"}


def _list_of(name: str) -> Schema:
    return {"type": ["array", "null"], "items": _ref(name)}


def _closed(properties: dict[str, Schema]) -> Schema:
    return {"type": "object", "properties": properties, "additionalProperties": False}


def _name(definition: Definition) -> str:
    return f"{definition.kind}.{definition.type}"


def _when(definition: Definition, then: Schema) -> Schema:
    return {"if": {"properties": {"type": {"const": definition.type}}, "required": ["type"]}, "then": then}


def _types(definitions: list[Definition], more: list[str] | None = None) -> Schema:
    described = dict.fromkeys(more or (), "") | {d.type: docstring_of(d.factory).summary for d in definitions}
    return {"enum": list(described), "enumDescriptions": list(described.values())}


def _typed(entry: Schema, definitions: list[Definition], more: list[str] | None = None) -> Schema:
    """An entry whose `settings` depend on its `type`."""
    cases = [_when(d, {"properties": {"settings": _ref(_name(d))}}) for d in definitions]
    return {**entry, "properties": {**entry["properties"], "type": _types(definitions, more)}, "allOf": cases}


def _block(blocks: list[Definition], definitions: dict[str, Schema]) -> Schema:
    own = {"type": _types(blocks), "ref": {"type": "string"}, "name": _TEXT, "settings": {"type": "object"}}
    cases = []
    for block in blocks:
        settings = definitions[_name(block)]
        # A setting may stand in either of two places, or come from a processor.
        required = [
            {"anyOf": [{"required": ["ref"]}, *_either_place(key)]} for key in settings.pop("required", ())
        ]
        keys = {**settings["properties"], **{key: {} for key in own}, "settings": _ref(_name(block))}
        cases.append(_when(block, {**_closed(keys), **({"allOf": required} if required else {})}))
    has_type = [{"required": ["type"]}, {"required": ["ref"]}]
    return {"type": "object", "properties": own, "anyOf": has_type, "allOf": cases}


def _either_place(key: str) -> list[Schema]:
    nested = {"required": ["settings"], "properties": {"settings": {"required": [key]}}}
    return [nested] if key == "name" else [{"required": [key]}, nested]


def _object(owner: Any, kind: str = "") -> Schema:
    docstring = docstring_of(owner)
    parameters = settings_of(owner, kind)
    properties = {}
    for parameter in parameters:
        metadata = {"description": docstring.settings.get(parameter.key), "default": plain_default(parameter)}
        properties[parameter.key] = _shape(parameter.shape) | {
            k: v for k, v in metadata.items() if v is not None
        }
    required = [parameter.key for parameter in parameters if parameter.default is REQUIRED]
    return {
        **_closed(properties),
        "description": docstring.prose,
        **({"required": required} if required else {}),
    }


def _shape(shape: Shape) -> Schema:
    if shape.item:
        inner = _shape(shape.item)
        return (
            {"type": "array", "items": inner}
            if shape.kind == "list"
            else {"type": "object", "additionalProperties": inner}
        )
    if shape.kind == "settings":
        return _object(shape.cls)
    schema = {"enum": list(shape.choices)} if shape.choices else _SCALARS[shape.kind]
    if shape.options.arn:
        return {"type": ["string", "object"]}
    is_strict = shape.choices or shape.kind in ("int", "float", "bool", "duration")
    return {"anyOf": [schema, _PLACEHOLDER]} if is_strict else schema


def _allow_placeholders(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_allow_placeholders(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "enum" in schema or schema.get("type") in ("integer", "number", "boolean"):
        # An editor shows the description of the key itself, whatever value is being typed.
        metadata = {key: schema[key] for key in ("description", "default") if key in schema}
        return {
            "anyOf": [{key: schema[key] for key in schema if key not in metadata}, _PLACEHOLDER],
            **metadata,
        }
    return {key: _allow_placeholders(value) for key, value in schema.items()}
