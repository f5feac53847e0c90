from __future__ import annotations

from flowless.plugin import Message, Setting, Site, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


def plan(site: Site) -> None:
    settings = site.settings
    site.use_template(settings.id, "id")
    if settings.raw_body and (settings.target or not settings.content_type):
        site.problem('"rawBody" needs "contentType", and no "target"', "rawBody")
    site.expect_markup(settings.content_type, template=settings.id)


@block("template-resource", plan=plan, effect="variables")
def template_resource(
    id: Annotated[str, Setting(fixed=True)], target: str = "", raw_body: bool = False, content_type: str = ""
) -> Step:
    """Render a template from `resources.templates`: text with `{{ CEL }}` spans.

    A span is written as it is, so in HTML or XML put data through `htmlEscape`.

    id: The template's `as` name, or else its path.
    target: The variable that gets the text. By default it becomes the body.
    rawBody: Make the body raw content, sent as it is and not as a JSON string.
    contentType: The media type of raw content.
    """

    def run(message: Message) -> None:
        text = message.render(id)
        if target:
            message.vars[target] = text
        elif raw_body:
            message.set_raw(content_type, text)
        else:
            message.set_body(text)

    return run
