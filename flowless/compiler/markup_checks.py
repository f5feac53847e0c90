"""Finds the places where escaping data is likely to surprise the author, or cannot be done."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from flowless.cel.interpolation import Interpolation, untracked_text
from flowless.cel.syntax import Call, Literal, Node, Operation, Placeholder, dotted_path
from flowless.compiler.shapes import parameters_of
from flowless.compiler.tree import Expression, Template
from flowless.language.problems import Problems
from flowless.runtime.markup.languages import CSV, FORM, HTML, JSON, XML

if TYPE_CHECKING:
    from flowless.compiler.service import Service
    from flowless.compiler.site import Site

URL = "url"

_SYNTAX = {
    HTML: "<[A-Za-z/!?]",
    XML: "<[A-Za-z/!?]",
    JSON: r'^\s*\[?\s*[{"]',
    CSV: "[,;\t].*\n",
    URL: "[/?]",
    FORM: "=",
}
"""What shows that a literal is written in the language."""
_ESCAPES = {HTML: "html", XML: "html", JSON: "json", URL: "url", FORM: "url"}
_BY_HAND = re.compile(r'""|\\\S+|&#?\w+;|%[0-9A-Fa-f]{2}')


def check_templates(service: Service, problems: Problems) -> None:
    for template in service.templates.values():
        if template.language:
            check_template(service, template, template.language, problems)


def check_template(service: Service, template: Template, language: str, problems: Problems) -> None:
    in_quotes = False
    for part in template.parts:
        if isinstance(part, str):
            in_quotes ^= re.sub(r"\\.", "", part).count('"') % 2 == 1
            continue
        text = template.spans[part]
        is_value = in_quotes and language in (JSON, CSV)
        for advice in _advice(service, text, language, is_value):
            problems.add(part.node.at, advice, "warning")
        if language in (JSON, CSV) and not in_quotes and language not in text.markup_in():
            if any(re.fullmatch(r"\s*[,;\t]\s*|null", literal) for literal in text.literals):
                advice = (
                    'this span is written as one value; put it in quotes, or write its separator as raw(",")'
                )
                problems.add(part.node.at, advice, "warning")
            elif language == JSON and len(text.data) == 1 and _is_always_text(text.data[0]):
                advice = "this is written as a JSON string; put it in quotes, or read it with fromJson()"
                problems.add(part.node.at, advice, "warning")


def check_text(site: Site, expression: Expression, text: Interpolation, language: str) -> None:
    """For a block's own expression."""
    service, at = site.service, expression.node.at
    for name in expression.function.templates:
        if (template := service.templates.get(name)) and not template.language and language in _SYNTAX:
            check_template(service, template, language, site.problems)
    for node in text.wholes:
        if any(_is_unescaped(inner, language) for inner in untracked_text(node)):
            advice = (
                "data cannot be told from the text around it here; build the text last, or wrap it in raw()"
            )
            site.problems.add(at, advice)
        if any(_is_unescaped(inner, language) for inner in _settings_of(service, node)):
            advice = (
                "the data that was joined into {} is not escaped; build the text here, or wrap it in raw()"
            )
            site.problems.add(at, advice.format(_name(node)), "warning")
    is_written = language != JSON or any(re.search(r"[{\[]", literal) for literal in text.literals)
    if language == URL or (text.is_mixed and is_written):
        quotes = language == JSON and any(literal.count('"') % 2 for literal in text.literals)
        for advice in _advice(service, text, language, quotes):
            site.problems.add(at, advice, "warning")
    if language == URL:
        for node in text.data:
            if _starts(expression.tree, node) or _is_rest_of_route(site, node):
                advice = f'a "/" in {_name(node)} is escaped; write raw(…) for a path, and else urlEncode(…)'
                site.problems.add(at, advice, "warning")


def _advice(service: Service, text: Interpolation, language: str, is_value: bool) -> Iterator[str]:
    for node in text.data:
        if _is_escaped_by_hand(node):
            yield "data is escaped here already, so remove the replace() that escapes it"
        elif not is_value and _holds_markup(service, node, language):
            yield f"{_name(node)} is escaped as data here; if it holds markup, write raw(…) around it"
    if text.lines and language in (CSV, JSON) and not is_value:
        yield "each of these lines is written as one value; for finished lines, write raw(…) around the join"


def _holds_markup(service: Service, node: Node, language: str) -> bool:
    if dotted_path(node)[-1:] == ["rawData"]:
        return True
    for value in _values_of(service, node):
        template = service.templates.get(value) if isinstance(value, str) else None
        if template and (template.language == language or re.search(_SYNTAX[language], template.text)):
            return True
    return any(
        inner.kinds & {"template", "raw", _ESCAPES.get(language)} or _has_syntax(inner, language)
        for inner in (*untracked_text(node), *_settings_of(service, node))
    )


def _has_syntax(text: Interpolation, language: str) -> bool:
    return bool(re.search(_SYNTAX[language], "".join(text.literals)))


def _is_unescaped(text: Interpolation, language: str) -> bool:
    return "data" in text.kinds and _has_syntax(text, language)


def _values_of(service: Service, node: Node) -> Iterator[object]:
    """If the node reads a variable, the expressions and the names of templates that blocks put in it."""
    if len(path := dotted_path(node)) != 2 or path[0] != "vars":
        return
    for block in (block for flow in service.flows.values() for block in flow.walk()):
        for each in parameters_of(block.settings.owner) if block.settings.is_valid else ():
            if each.shape.options.receives and block.settings[each.name] == path[1]:
                yield block.settings[each.shape.options.receives]


def _settings_of(service: Service, node: Node) -> Iterator[Interpolation]:
    values = _values_of(service, node)
    return (Interpolation(each.tree, hands_on=False) for each in values if isinstance(each, Expression))


def _is_escaped_by_hand(node: Node) -> bool:
    match node:
        case Call(name="replace", target=Node() as target, arguments=[_, Literal(value=str(new))]):
            return bool(_BY_HAND.fullmatch(new)) or _is_escaped_by_hand(target)
    return False


def _is_always_text(node: Node) -> bool:
    path = dotted_path(node)
    return (
        path[:1] == ["env"]
        or path[:2] == ["vars", "query"]
        or (isinstance(node, Placeholder) and node.is_text)
    )


def _starts(tree: Node, node: Node) -> bool:
    is_first = isinstance(tree, Operation) and tree.operator == "+" and tree.operands[0] is node
    return is_first and dotted_path(node)[:1] != ["env"] and not isinstance(node, Placeholder)


def _is_rest_of_route(site: Site, node: Node) -> bool:
    source, path = site.function.flow.source, dotted_path(node)
    routes = source.settings.naming("route") if source and path[:1] == ["vars"] else []
    return any(f"{{{path[-1]}...}}" in route for route in routes)


def _name(node: Node) -> str:
    return ".".join(dotted_path(node)) or "this text"
