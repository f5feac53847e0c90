"""Has the blocks that send built text escape the data in it."""

from __future__ import annotations

import re

from flowless.plugin.markup import Interpolated, language_of
from flowless.plugin.planning import (
    EnvSetting,
    Expression,
    Interpolation,
    Site,
    Struct,
    markup_checks,
    rewritten,
)

_MARKUP = re.compile(r'\s*(<[A-Za-z!?]|[\[{]\s*["{])')


def interpolated(
    site: Site, expression: Expression | None, content_type: object, assumed: str = ""
) -> Struct | None:
    """What stands in for the expression, if it builds text.

    `content_type` is a setting or an expression. `assumed` is the language of text that has no type.
    """
    if expression is None:
        return None
    known = site.known(content_type)
    if isinstance(known, Expression):
        known = known.constant
    text = Interpolation(expression.tree, hands_on=True)
    if language := language_of(str(known)) if known else assumed:
        markup_checks.check_text(site, expression, text, language)
    if not text.is_mixed or not (built := rewritten(expression, text.tree, site.problems)):
        return None
    given = {"expression": built, "context": expression.function.translation.context, "assumed": assumed}
    return Struct(Interpolated, expression.node, {**given, "content_type": content_type or ""})


def plan_set_payload(
    site: Site,
    *,
    raw_body: bool | EnvSetting,
    content_type: str | EnvSetting,
    encoding: str | EnvSetting,
    value: Expression,
) -> None:
    if raw_body and not content_type:
        site.problem('"rawBody" needs "contentType"', "rawBody")
    if encoding != "text" and not raw_body:
        site.problem('"encoding" needs "rawBody"', "encoding")
    if content_type and site.known(encoding) == "text":
        site.provide(value=interpolated(site, value, content_type) or value)
    elif not content_type and value.function.translation.gives_bytes:
        site.warn(
            'bytes become raw content; give their "contentType", or write base64.encode() for text', "value"
        )


def plan_template(
    site: Site,
    *,
    id: str,
    raw_body: bool | EnvSetting,
    target: str | EnvSetting,
    content_type: str | EnvSetting,
) -> None:
    site.use_template(id, "id")
    if raw_body and (target or not content_type):
        site.problem('"rawBody" needs "contentType", and no "target"', "rawBody")
    if (template := site.service.templates.get(id)) is None:
        return
    if language := language_of(str(site.known(content_type))):
        markup_checks.check_template(site.service, template, language, site.problems)
    elif not (content_type or template.language) and template.spans and _MARKUP.match(template.text):
        site.warn('this template has no type, so its data is not escaped; give "contentType"', "id")
