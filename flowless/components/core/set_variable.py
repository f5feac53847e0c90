from __future__ import annotations

from flowless.plugin import ContentExpr, Message, Setting, Site, Step, block

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

    from flowless.plugin.planning import EnvSetting


def plan(site: Site, *, name: str | EnvSetting) -> None:
    site.check_variable(name, "name")


@block("set-variable", plan=plan, effect="variables")
def set_variable(
    name: Annotated[str, Setting(least=1, receives="value")],
    value: Annotated[ContentExpr, Setting(context='set-variable "{name}" value')],
) -> Step:
    """Set a variable, which later blocks read as `vars.<name>`.

    name: The variable. It goes under `settings`, apart from the block's own name.
    value: Its new value.
    """

    def run(message: Message) -> None:
        message.set_variable(name, value(message))

    return run
