"""Makes a value that a JSON Schema is likely to accept. It does not work out text for a `pattern`."""

from __future__ import annotations

from typing import Any

_DEEPEST = 12
_LONGEST = 100
_FORMATS = {
    "date": "2027-01-31",
    "date-time": "2027-01-31T12:00:00Z",
    "time": "12:00:00Z",
    "email": "ada@example.com",
    "hostname": "example.com",
    "ipv4": "192.0.2.1",
    "uri": "https://example.com/",
    "uuid": "00000000-0000-4000-8000-000000000000",
}


def example_of(root: str, parts: dict[str, Any]) -> Any:
    """`parts` has the schemas by the names that `root` and each `$ref` give."""
    budget = iter(range(1000))

    def flat(schema: Any, depth: int) -> dict[str, Any]:
        if not isinstance(schema, dict) or depth > _DEEPEST:
            return {}
        merged = dict(schema)
        choices = [*schema.get("oneOf", ())[:1], *schema.get("anyOf", ())[:1]]
        for part in (parts.get(schema.get("$ref", "")), *schema.get("allOf", ()), *choices):
            other = flat(part, depth + 1)
            properties = other.get("properties", {}) | merged.get("properties", {})
            required = [*_required(other), *_required(merged)]
            merged = other | merged | ({"properties": properties, "required": required} if other else {})
        return merged

    def make(given: Any, depth: int) -> Any:
        if depth > _DEEPEST or next(budget, None) is None:
            return None
        schema = flat(given, 0)
        stated = [schema[key] for key in ("const", "default") if key in schema]
        for value in (*schema.get("examples", ()), *stated, *schema.get("enum", ())):
            return value
        kind = schema.get("type", "array" if "items" in schema else "object")
        match next((each for each in kind if each != "null"), "null") if isinstance(kind, list) else kind:
            case "object":
                properties = schema.get("properties", {})
                names = _required(schema) or (properties if depth < 2 else ())
                return {name: make(properties.get(name), depth + 1) for name in names}
            case "array":
                count = min(
                    max(schema.get("minItems", 0), depth < 4), schema.get("maxItems", _LONGEST), _LONGEST
                )
                return [make(schema.get("items"), depth + 1) for _ in range(int(count))]
            case "string":
                text = "text".ljust(min(int(schema.get("minLength", 0)), _LONGEST), "x")
                return _FORMATS.get(schema.get("format", ""), text[: int(schema.get("maxLength", _LONGEST))])
            case "integer" | "number":
                least = max(schema.get("minimum", 1), schema.get("exclusiveMinimum", 0) + 1)
                step = schema.get("multipleOf", 1)
                return min(-(-least // step) * step, schema.get("maximum", float("inf")))
            case "boolean":
                return True
        return None

    return make(parts.get(root), 0)


def _required(schema: dict[str, Any]) -> list[str]:
    return list(schema.get("required", ()))
