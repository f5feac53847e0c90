"""The plans of `rest` and `rest-dynamic`."""

from __future__ import annotations

from typing import Any

from flowless.components.core.markup_plan import interpolated
from flowless.components.rest.calls import METHODS
from flowless.plugin.http import is_header_name
from flowless.plugin.markup import JSON
from flowless.plugin.planning import Interpolation, Site, markup_checks, rewritten


def plan_rest(site: Site) -> None:
    _plan_call(site)
    settings = site.settings
    if settings.method.upper() not in METHODS:
        site.problem(f'"method" must be one of {", ".join(METHODS)}', "method")
    path = site.known(settings.path) or ""
    if path.lower().startswith(("http://", "https://", "//")):
        site.problem('"path" is appended to the connector\'s baseURL, so it cannot be a whole URL', "path")
    elif "{" in path.partition("?")[0] or path.startswith('"'):
        site.warn('"path" is sent as it is written; rest-dynamic computes one', "path")
    for name in settings.headers or ():
        if not is_header_name(name):
            site.problem(f"{name!r} cannot be the name of a header", "headers", name)


def plan_rest_dynamic(site: Site) -> None:
    _plan_call(site)
    for index, method in enumerate(site.settings.allow_methods):
        if method.upper() not in METHODS:
            site.problem(f'"allowMethods" may hold {", ".join(METHODS)}', "allowMethods", index)
    path = site.settings.path
    text = Interpolation(path.tree, hands_on=True, is_path=True)
    markup_checks.check_text(site, path, text, markup_checks.URL)
    site.provide(path=rewritten(path, text.tree, site.problems) or path)


def _plan_call(site: Site) -> None:
    _escape_body(site)
    site.provide(once=_is_retried(site, site.use, site.flow, ()))
    if site.settings.body_type == "multipart" and not site.settings.body:
        site.problem('a multipart request needs "body"', "bodyType")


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


def _escape_body(site: Site) -> None:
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
    if built := interpolated(site, settings.body, types[-1] if types else "", JSON):
        built.given["content_type"] = ""
        site.provide(body=None, built_body=built)
