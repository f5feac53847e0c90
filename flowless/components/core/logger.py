from __future__ import annotations

import sys

from flowless.plugin import Connector, Host, Setting, Site, connector, logs, to_json

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal


def plan(site: Site, *, output: str) -> None:
    if output not in ("stdout", "stderr"):
        reason = "a function's files vanish, so a deployed logger must write to stdout or stderr"
        site.needs.local_only.append((site.position("output"), reason))


@connector("logger", plan=plan)
class Logger(Connector):
    """A level, format and destination for `log` blocks.

    output: `stdout`, `stderr`, or for local runs a file to append to.
    format: `json` as Powertools writes it, or `text` as `key=value` pairs.
    level: Lines below it are left out.
    addSource: Accepted. Every line names its block as `location`.
    """

    def __init__(
        self,
        host: Host,
        output: Annotated[str, Setting(fixed=True)] = "stdout",
        format: Literal["text", "json"] = "text",
        level: Literal["debug", "info", "warn", "error"] = "info",
        add_source: bool = False,
    ) -> None:
        def append(line: str) -> None:
            with open(output, "a", encoding="utf-8") as file:
                file.write(line)

        # On a laptop, stdout is for results.
        streams = {"stdout": host.write_log, "stderr": host.write_log if host.local else sys.stderr.write}
        self.writer = logs.Logger(
            host, streams.get(output, append), level, _pairs if format == "text" else to_json
        )


def _pairs(record: dict[str, Any]) -> str:
    return " ".join(f"{key}={value if _is_bare(value) else to_json(value)}" for key, value in record.items())


def _is_bare(value: Any) -> bool:
    return isinstance(value, str) and value.isprintable() and value != "" and not set(value) & set(' "=')
