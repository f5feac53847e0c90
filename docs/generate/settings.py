"""The reference of the keys under `aws:`, from the JSON Schema of their models."""

from collections.abc import Iterator
from typing import Any

from docs.generate.markdown import paragraph, table
from flowless.language.aws_settings import SERVICE_ONLY, AwsSettings
from flowless.runtime.values import to_text

Schema = dict[str, Any]

_INTRODUCTION = """\
# Settings for AWS

<!-- Written by `python -m docs.generate`, from the descriptions in flowless/language/aws_settings.py. -->

```yaml
aws:
  memory: 512
  authorizer: {type: jwt, issuer: "https://login.example.com/", audience: shop}
  stages:
    prod: {memory: 2048}
```

`aws:` stands at the top level of a flow file, for the whole service, or on one flow. A flow's settings
override the service's, and the settings under `stages.<name>` override those beside them in that
[stage](deploying.md#stages-and-env-values). Mappings are merged, and lists are replaced. A time is a duration
such as `15m`, or a number of seconds. An ARN or an id can also be a
[reference](deploying.md#arns-that-you-do-not-write-down)."""
_HEADS = ("Key", "Values", "Default", "Meaning")


def page() -> str:
    schema = AwsSettings.model_json_schema()
    rows, sections = [], []
    for key, field in schema["properties"].items():
        text = field["description"] + " It cannot be set on one flow." * (key in SERVICE_ONLY)
        if name := next(_models_in(field), None):
            rows.append((f"[`{key}`](#{key})", "see below", "", text.partition(". ")[0].rstrip(".") + "."))
            model = schema["$defs"][name]
            inner = [_row(each, model, it["description"]) for each, it in model["properties"].items()]
            sections += [f"## {key}", paragraph(text), table(_HEADS, inner)]
        else:
            rows.append(_row(key, schema, text))
    return "\n\n".join([_INTRODUCTION, table(_HEADS, rows), *sections]) + "\n"


def _models_in(field: Schema) -> Iterator[str]:
    for choice in field.get("anyOf", [field]):
        if reference := choice.get("items", choice).get("$ref"):
            yield reference.rpartition("/")[2]


def _row(key: str, model: Schema, text: str) -> tuple[str, str, str, str]:
    field = model["properties"][key]
    default = "" if field.get("default") is None else f"`{to_text(field['default'])}`"
    values = _values(field.get("anyOf", [field])[0])
    return f"`{key}`", values, "required" if key in model.get("required", ()) else default, text


def _values(field: Schema) -> str:
    if "enum" in field:
        return ", ".join(f"`{choice}`" for choice in field["enum"])
    if "maximum" in field:
        return f"{field['minimum']} to {field['maximum']}"
    if most := field.get("maxItems") or field.get("maxProperties"):
        return f"{'list' if field['type'] == 'array' else 'mapping'} of up to {most}"
    match field["type"]:
        case ["string", "number"]:
            return "time"
        case ["array", *_]:
            return "text or list"
        case "string" | ["string", *_]:
            return "text"
        case "object":
            return "mapping"
        case "integer" | "number" | "boolean" as kind:
            return str(kind)
    raise ValueError(f"the page has no words for {field}")
