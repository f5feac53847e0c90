"""Every function that expressions can call: its parameters, its result and the helper that computes it."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from flowless.cel import types
from flowless.cel.types import DATA, INT, NUMBER, STRING, Json, Type

Result = str | Type | Callable[..., Type]


class Overload(NamedTuple):
    parameters: tuple[str, ...]
    """For each argument, the target of a method included, the kinds that it may have."""
    result: Result
    """A kind, a type, or a function from the types of the arguments to a type."""
    helper: str
    shortcut: str | None = None
    """A faster template, which raises by itself when the first argument is of a wrong kind."""
    fixed: tuple[str, ...] = ()
    """Constants that follow the arguments."""
    knows_data: bool = False
    """Whether the helper's last parameter says that the numbers come from data."""
    folds: bool = True
    """False where a call on constants must still wait for run time."""
    validators: tuple[tuple[int, str], ...] = ()
    """Helpers that check a constant argument, by its position, at build time."""


FUNCTIONS: dict[str, dict[int, Overload]] = {}
METHODS: dict[str, dict[int, Overload]] = {}
ANY_COUNT = frozenset({"math.greatest", "math.least"})
"""These take one list, or its items as arguments."""


def _define(
    signature: str,
    result: Result,
    helper: str,
    shortcut: str | None = None,
    *,
    fixed: tuple[str, ...] = (),
    knows_data: bool = False,
    folds: bool = True,
    validators: tuple[tuple[int, str], ...] = (),
) -> None:
    """Add `function(a, b?)`, or the method `target:function(a, b?)`. A `?` marks what may be left out."""
    head, arguments = signature.removesuffix(")").split("(")
    target, _, name = head.rpartition(":")
    declared = [parameter for parameter in (target, *arguments.split(", ")) if parameter]
    parameters = tuple(parameter.removesuffix("?") for parameter in declared)
    required = sum(not parameter.endswith("?") for parameter in declared)
    for count in range(required, len(parameters) + 1):
        overload = Overload(
            parameters[:count], result, helper, shortcut, fixed, knows_data, folds, validators
        )
        (METHODS if target else FUNCTIONS).setdefault(name, {})[count - bool(target)] = overload


def _same(first: Type, *_: Type) -> Type:
    return first


def _optional_item(items: Type) -> Type:
    return types.optional_of(items.content())


def _unwrapped(optionals: Type) -> Type:
    return types.list_of(optionals.content().content())


def _number_like(value: Type) -> Type:
    return NUMBER if value.from_data and value.json else value


def _rounded(value: Type) -> Type:
    return NUMBER if value.from_data else types.DOUBLE


def _extreme(values: Type) -> Type:
    return _number_like(values.content() if values.may_be("list") else values)


def _flattened(items: Type, *_: Type) -> Type:
    item = items.content()
    while item.kind == "list":
        item = item.content()
    return types.list_of(Type("dyn", Json.PLAIN if items.json else Json.UNKNOWN, item.from_data))


_NUMBERS = "int|double|uint"
_SIZED = "string|list|map|bytes"
_TEXT = "string|bytes"
_STRINGS = types.list_of(STRING)
_OBJECT = types.map_of(STRING, DATA)

_define("type(any)", "type", "kinds.type_of", knows_data=True)
_define(f"int({_NUMBERS}|string|timestamp)", "int", "convert.to_int")
_define(f"uint({_NUMBERS}|string)", "uint", "convert.to_uint")
_define(f"double({_NUMBERS}|string)", "double", "convert.to_double")
_define(
    f"string(string|{_NUMBERS}|bool|bytes|timestamp|duration|ip|cidr)",
    "string",
    "convert.to_string",
    "T if type(T := A) is str else str(T) if type(T) is int else rt.convert.any_to_string(T)",
)
_define(f"bytes({_TEXT})", "bytes", "convert.to_bytes")
_define("bool(bool|string)", "bool", "convert.to_bool")
_define(
    "timestamp(string|int|timestamp)",
    "timestamp",
    "dates.to_timestamp",
    validators=((0, "dates.to_timestamp"),),
)
_define("duration(string|duration)", "duration", "times.to_duration", validators=((0, "times.to_duration"),))

for _name in ("FullYear", "Month", "Date", "DayOfMonth", "DayOfWeek", "DayOfYear"):
    _define(f"timestamp:get{_name}()", "int", "dates.part", fixed=(f"get{_name}",))
for _name in ("Hours", "Minutes", "Seconds", "Milliseconds"):
    _define(f"timestamp|duration:get{_name}()", "int", "dates.part", fixed=(f"get{_name}",))
for _name in list(METHODS):
    _zone = ((1, "zones.zone_named"),)
    _define(f"timestamp:{_name}(string)", "int", "zones.part_in_zone", fixed=(_name,), validators=_zone)

_READING, _WRITING = (1, "time_texts.reading_layout"), (1, "time_texts.checked_layout")
_ZONE = (2, "zones.zone_named")
_define("parseTime(string)", "timestamp", "time_texts.parse_time", validators=((0, "time_texts.parse_time"),))
_define("parseTime(string, string)", "timestamp", "time_texts.parse_with_layout", validators=(_READING,))
_define(
    "parseTime(string, string, string)",
    "timestamp",
    "zoned_texts.parse_in_zone",
    validators=(_READING, _ZONE),
)
_define("formatTime(timestamp|string, string)", "string", "time_texts.format_time", validators=(_WRITING,))
_define(
    "formatTime(timestamp|string, string, string)",
    "string",
    "zoned_texts.format_in_zone",
    validators=(_WRITING, _ZONE),
)

_define(f"size({_SIZED})", "int", "strings.size", "len(A)")
_define(f"{_SIZED}:size()", "int", "strings.size", "len(A)")
_define("string:contains(string)", "bool", "strings.contains", "B in (T if type(T := A) is str else None)")
_define("string:startsWith(string)", "bool", "strings.starts_with", "str.startswith(A, B)")
_define("string:endsWith(string)", "bool", "strings.ends_with", "str.endswith(A, B)")
_define("string:charAt(int)", "string", "strings.char_at")
_define("string:indexOf(string, int?)", "int", "strings.index_of")
_define("string:lastIndexOf(string, int?)", "int", "strings.last_index_of")
_define("string:lowerAscii()", "string", "strings.lower_ascii", "str.encode(A).lower().decode()")
_define("string:upperAscii()", "string", "strings.upper_ascii", "str.encode(A).upper().decode()")
_define("string:replace(string, string, int?)", "string", "strings.replace")
_define("string:split(string, int?)", _STRINGS, "strings.split")
_define("list:join(string?)", "string", "strings.join")
_define("string:substring(int, int?)", "string", "strings.substring")
_define("string:trim()", "string", "strings.trim")
_define("string|list:reverse()", _same, "strings.reverse")
_define(
    "string:format(list)",
    "string",
    "formatting.format_text",
    knows_data=True,
    validators=((0, "formatting.clauses"),),
)
_define("strings.quote(string)", "string", "strings.quote")

_PATTERN = ((1, "regex.compiled"),)
_define("matches(string, string)", "bool", "regex.matches", validators=_PATTERN)
_define("string:matches(string)", "bool", "regex.matches", validators=_PATTERN)
_define("regex.extract(string, string)", types.optional_of(STRING), "regex.extract", validators=_PATTERN)
_define("regex.extractAll(string, string)", _STRINGS, "regex.extract_all", validators=_PATTERN)
_define("regex.replace(string, string, string, int?)", "string", "regex.replace_matches", validators=_PATTERN)

_define("list:distinct()", _same, "lists.distinct")
_define("list:flatten(int?)", _flattened, "lists.flatten")
_define("list:slice(int, int)", _same, "lists.slice_of")
_define("list:sort()", _same, "lists.sort")
_define("lists.range(int)", types.list_of(INT), "lists.range_of", folds=False)
_define("selectParts(list, list)", _same, "lists.select_parts")
_define("chunk(list, int)", lambda items, _: types.list_of(items), "lists.chunk")
_define("sets.contains(list, list)", "bool", "lists.contains_all")
_define("sets.equivalent(list, list)", "bool", "lists.equivalent")
_define("sets.intersects(list, list)", "bool", "lists.intersects")

_define("sum(list)", NUMBER, "amounts.total")
_define(
    f"parseNumber(string|{_NUMBERS}, string)",
    NUMBER,
    "amounts.parse_number",
    validators=((1, "amounts.number_pattern"),),
)
_define(f"math.greatest(list|{_NUMBERS})", _extreme, "maths.greatest")
_define(f"math.least(list|{_NUMBERS})", _extreme, "maths.least")
for _name in ("ceil", "floor", "round", "trunc"):
    _define(f"math.{_name}(double)", _rounded, "maths.rounded", fixed=(_name,))
_define(f"math.abs({_NUMBERS})", _number_like, "maths.absolute", knows_data=True)
_define(f"math.sign({_NUMBERS})", _number_like, "maths.sign")
_define(f"math.sqrt({_NUMBERS})", _rounded, "maths.square_root")
_define("math.isNaN(double)", "bool", "maths.is_nan")
_define("math.isInf(double)", "bool", "maths.is_infinite")
_define("math.isFinite(double)", "bool", "maths.is_finite")
for _name in ("bitAnd", "bitOr", "bitXor"):
    _define(f"math.{_name}(int|uint, int|uint)", _same, "maths.bitwise", fixed=(_name,))
_define("math.bitNot(int|uint)", _same, "maths.bit_not")
_define("math.bitShiftLeft(int|uint, int)", _same, "maths.shift_left")
_define("math.bitShiftRight(int|uint, int)", _same, "maths.shift_right")

_define("optional.of(any)", types.optional_of, "kinds.Optional")
_define("optional.ofNonZeroValue(any)", types.optional_of, "optionals.of_non_zero")
_define("optional.none()", types.optional_of(types.NOTHING), "optionals.none")
_define("optional.unwrap(list)", _unwrapped, "optionals.unwrap")
_define("list:unwrapOpt()", _unwrapped, "optionals.unwrap")
_define("optional:hasValue()", "bool", "optionals.has_value")
_define("optional:value()", Type.content, "optionals.value_of")
_define("list:first()", _optional_item, "optionals.first")
_define("list:last()", _optional_item, "optionals.last")

_define("ip(string)", "ip", "network.to_ip", validators=((0, "network.to_ip"),))
_define("cidr(string)", "cidr", "network.to_cidr", validators=((0, "network.to_cidr"),))
_define("isIP(string)", "bool", "network.is_ip")
_define("isCIDR(string)", "bool", "network.is_cidr")
_define("ip.isCanonical(string)", "bool", "network.is_canonical")
_define("ip:family()", "int", "network.family")
for _name in ("isUnspecified", "isLoopback", "isGlobalUnicast", "isLinkLocalMulticast", "isLinkLocalUnicast"):
    _define(f"ip:{_name}()", "bool", "network.is_in_class", fixed=(_name,))
_define("cidr:containsIP(string|ip)", "bool", "network.contains_ip")
_define("cidr:containsCIDR(string|cidr)", "bool", "network.contains_cidr")
_define("cidr:ip()", "ip", "network.address_of")
_define("cidr:masked()", "cidr", "network.masked")
_define("cidr:prefixLength()", "int", "network.prefix_length")

_define("base64.encode(bytes)", "string", "encoders.base64_encode")
_define("base64.decode(string)", "bytes", "encoders.base64_decode")
_define(f"hexEncode({_TEXT})", "string", "encoders.hex_encode")
_define("htmlEscape(any)", "string", "encoders.html_escape")
_define("urlEncode(any)", "string", "forms.url_encode")
_define("raw(any)", _same, "ops.same")
_define("uuid()", "string", "encoders.random_uuid", folds=False)
_define(f"fromJson({_TEXT})", DATA, "encoders.parse_json")
_define("toYaml(any)", "string", "yamltext.yaml_text")
_define(f"fromYaml({_TEXT})", DATA, "yamltext.parse_yaml")
_define("toXml(map)", "string", "xmltext.to_xml")
_define(f"fromXml({_TEXT}, list?)", _OBJECT, "xmltext.from_xml")
_define("toCsv(list, map?)", "string", "csvtext.to_csv", validators=((1, "csvtext.writing_options"),))
_define(
    f"fromCsv({_TEXT}, map?)",
    types.list_of(_OBJECT),
    "csvtext.from_csv",
    validators=((1, "csvtext.reading_options"),),
)
_define("toEnv(map)", "string", "envtext.env_text")
_define(f"fromEnv({_TEXT})", types.map_of(STRING, STRING), "envtext.parse_env")
_define("toFormData(map)", "string", "forms.form_text")
_define(f"fromFormData({_TEXT}, string?)", _OBJECT, "forms.parse_form")

_define(f"sha256({_TEXT})", "bytes", "signatures.sha256")
_define(f"hmacSha512({_TEXT}, {_TEXT})", "bytes", "signatures.sign", fixed=("sha512",))
_define(f"hmacSha256({_TEXT}, {_TEXT})", "bytes", "signatures.sign", fixed=("sha256",))
_define(f"hmacSha1({_TEXT}, {_TEXT})", "bytes", "signatures.sign", fixed=("sha1",))
_define(f"secureCompare({_TEXT}, {_TEXT})", "bool", "signatures.secure_compare")
for _name in ("Aes", "Chacha"):
    _define(f"to{_name}({_TEXT}, {_TEXT})", "bytes", "ciphers.encrypt", fixed=(_name,), folds=False)
    _define(f"from{_name}({_TEXT}|map, {_TEXT})", "bytes", "ciphers.decrypt", fixed=(_name,), folds=False)

_define("multipart()", _OBJECT, "multipart.no_parts")
_define("map:addPart(string, any)", _OBJECT, "multipart.add_part")
_define(f"fromMultipart(map|{_TEXT}, string?)", _OBJECT, "multipart.parse_multipart")
_define("toMultipart(map, string?)", "string", "multipart.multipart_text", folds=False)
