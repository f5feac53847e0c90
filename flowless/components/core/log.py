from __future__ import annotations

from flowless.components.core.logger import Logger
from flowless.plugin import Host, Message, Place, Setting, Site, Step, TextExpr, block, to_json
from flowless.plugin.http import conceal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Literal

    from flowless.plugin.planning import EnvSetting

_LONGEST_IN_EVENT = 1000


def plan(site: Site, *, level: str | EnvSetting) -> None:
    site.usage.log_events = 1
    site.usage.log_lines = int(level != "debug")


@block("log", plan=plan, effect="")
def log(
    host: Host,
    place: Place,
    message: Annotated[TextExpr | None, Setting(context="render log message")] = None,
    level: Literal["debug", "info", "warn", "error"] = "info",
    full: bool = False,
    logger: Logger | None = None,
) -> Step:
    """Write a log line, as JSON in the format of Powertools' Logger, and pass the message on.

    message: The text. By default, the body and variables as JSON, with `***` for each field that is
        named as a credential.
    level: Lines below `POWERTOOLS_LOG_LEVEL`, or the logger's level, are left out.
    full: Attach the whole message.
    logger: A `logger` connector to write through.
    """
    writer = logger.writer if logger else host.logger
    location = f"{place.flow}:{place.node}"
    shares_text = host.config.get("eventLogText", False)

    def run(current: Message) -> None:
        if message:
            text = message(current)
        else:
            text = to_json(conceal({"body": current.body, "vars": current.printable_vars()}))
        writer.write(level, text, location, current, {"event": conceal(current.to_dict())} if full else None)
        current.lane.log(level, current.redact(text)[:_LONGEST_IN_EVENT] if shares_text else None)

    return run
