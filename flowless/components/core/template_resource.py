from __future__ import annotations

from flowless.plugin import Message, Setting, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


@block("template-resource", plan="flowless.components.core.markup_plan:plan_template", effect="variables")
def template_resource(
    id: Annotated[str, Setting(fixed=True, names="template")],
    target: Annotated[str, Setting(receives="id")] = "",
    raw_body: bool = False,
    content_type: str = "",
) -> Step:
    """Render a template from `resources.templates`: text with `{{ CEL }}` spans.

    Data is escaped for the type of the template: HTML, XML, JSON or CSV. `raw(x)` is written as it is.

    id: The name that the template's entry gives under `as`, or else its path.
    target: The variable that gets the text. By default it becomes the body.
    rawBody: Make the body raw content, sent as it is and not as a JSON string.
    contentType: The media type of the text. By default the template's own type decides how data is escaped.
    """

    def run(message: Message) -> None:
        text = message.host.templates.render(id, message, content_type)
        if target:
            message.vars[target] = text
        elif raw_body:
            message.set_raw(content_type, text)
        else:
            message.set_body(text)

    return run
