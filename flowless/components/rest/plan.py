"""The plans of `rest` and `rest-dynamic`."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import Any

from flowless.components.core.markup_plan import interpolated
from flowless.components.rest.calls import FORM, METHODS
from flowless.components.rest.links import link_target, read_links
from flowless.components.rest.path_params import PLACE, path_filler
from flowless.plugin import QUERY
from flowless.plugin.http import is_credential, is_header_name
from flowless.plugin.markup import JSON
from flowless.plugin.planning import (
    Expression,
    Interpolation,
    Site,
    markup_checks,
    plan_decoder,
    rewritten,
    syntax,
)

_LABELS = {"toFormData": FORM, "toXml": "application/xml", "toCsv": "text/csv"}


def plan_rest(
    site: Site,
    *,
    method: str,
    path_params: dict[str, Expression] | None,
    url: Expression | None,
    headers: dict[str, Expression] | None,
    bearer: Expression | None,
) -> None:
    settings, planned = site.settings, _plan_call(site)
    if method.upper() not in METHODS:
        site.problem(f'"method" must be one of {", ".join(METHODS)}', "method")
    path = site.known(settings.path) or ""
    if path.lower().startswith(("http://", "https://", "//")):
        site.problem('"path" is appended to the connector\'s baseURL, so it cannot be a whole URL', "path")
    elif not path_params and ("{" in path.partition("?")[0] or path.startswith('"')):
        site.warn('"path" is sent as it is written; "pathParams" gives a value to each {name} in it', "path")
    if path_params:
        planned["path_filler"] = path_filler
        if site.known(settings.path) is not None:
            _check_places(site, {name for name, _ in re.findall(PLACE, path)})
    if url:
        planned["link_target"] = link_target
    for name in headers or ():
        if not is_header_name(name):
            site.problem(f"{name!r} cannot be the name of a header", "headers", name)
        elif bearer and name.lower() == "authorization":
            site.problem('"bearer" gives this header already', "headers", name)


def _check_places(site: Site, places: set[str]) -> None:
    for name in sorted(places ^ site.settings.path_params.keys()):
        if name in places:
            site.problem(f'"pathParams" has no value for {{{name}}}', "path")
        else:
            site.problem(f'"path" has no {{{name}}}', "pathParams", name)


def plan_rest_dynamic(site: Site, *, allow_methods: Sequence[str]) -> None:
    _plan_call(site)
    for index, method in enumerate(allow_methods):
        if method.upper() not in METHODS:
            site.problem(f'"allowMethods" may hold {", ".join(METHODS)}', "allowMethods", index)
    path = site.settings.path
    text = Interpolation(path.tree, hands_on=True, is_path=True)
    markup_checks.check_text(site, path, text, markup_checks.URL)
    site.provide(path=rewritten(path, text.tree, site.problems) or path)


def _plan_call(site: Site) -> dict[str, Any]:
    """Gives the members of the block's `Parts`, to which the caller may add."""
    settings = site.settings
    planned: dict[str, Any] = {"once": _is_retried(site, site.use, site.flow, ())}
    site.provide(planned=planned)
    site.check_variable(settings.as_, "as")
    _plan_body(site, planned)
    if decoder := plan_decoder(site, "the response"):
        planned["decoder"] = decoder
    if settings.body_type == "multipart" and not settings.body:
        site.problem('a multipart request needs "body"', "bodyType")
    if settings.links_var:
        planned["read_links"] = read_links
        site.needs.guarded[settings.links_var] = "cursor"
    if settings.cookies_var:
        site.needs.guarded[settings.cookies_var] = "secret"
    if settings.bearer:
        _guard_token(site, settings.bearer.tree)
    return planned


def _guard_token(site: Site, node: syntax.Node, member: object = None) -> None:
    """Keep the token's variable out of logs and sends, or just the token if its name shows what it is."""
    match node:
        case syntax.Select(target=syntax.Name(name="vars"), key=syntax.Literal(value=str(name))):
            if name not in QUERY:
                is_named = isinstance(member, str) and is_credential(member)
                site.needs.guarded.setdefault(name, "headers" if is_named else "secret")
        case syntax.Select(target=target, key=key):
            _guard_token(site, target, member or getattr(key, "value", True))
        case syntax.Call(target=syntax.Node() as target):
            _guard_token(site, target, member)
        case syntax.Operation(operator="?:" | "+" as operator, operands=operands):
            for operand in operands[operator == "?:" :]:
                _guard_token(site, operand, member)


def _is_retried(site: Site, block: Any, flow: Any, callees: tuple[Any, ...]) -> bool:
    """Whether every way to the block leads through a `retry`, by way of `flow-ref` too."""
    while block := block.parent.owner:
        if block.type == "retry":
            return True
    callers = [
        (call, other) for other in site.function.flows for call in other.walk() if call.calls == flow.name
    ]
    return (
        bool(callers)
        and flow not in callees
        and all(_is_retried(site, call, other, (*callees, flow)) for call, other in callers)
    )


def _plan_body(site: Site, planned: dict[str, Any]) -> None:
    settings = site.settings
    if site.known(settings.body_type) == "multipart":
        return
    # The request's own type is known at run time. This one is only for the checks.
    given = [settings.connector.settings.headers, settings.headers]
    types = [
        value
        for each in given
        if isinstance(each, dict)
        for name, value in each.items()
        if name.lower() == "content-type"
    ]
    if settings.body and (label := _label_of(settings.body.tree)):
        # A connector's own XML or CSV type, such as SOAP's, is the more exact one.
        if not types or "json" in str(site.known(types[-1])).lower() or label == FORM:
            planned["body_label"] = label
    elif built := interpolated(site, settings.body, types[-1] if types else "", JSON):
        built.given["content_type"] = ""
        planned["built_body"] = built
        site.provide(body=None)


def _label_of(node: syntax.Node) -> str:
    match node:
        case syntax.Call(target=None, name=name):
            return _LABELS.get(name, "")
        case syntax.Operation(operator="?:", operands=[_, one, other]) if _label_of(one) == _label_of(other):
            return _label_of(one)
    return ""
