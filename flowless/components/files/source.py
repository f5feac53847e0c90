from __future__ import annotations

from flowless.components.files.connector import Files
from flowless.components.files.intake import Intake
from flowless.plugin import Duration, FlowError, Host, Invocation, Setting, Trigger, source
from flowless.plugin.content import MAX_WHOLE_BYTES, Layout

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

_HALF_A_MINUTE = Duration(30)


@source(
    "file",
    plan="flowless.components.files.plan:plan_source",
    driver="flowless.components.files.driver:drive",
    state="flowless.components.files.stored:FileState",
)
def file(
    host: Host,
    connector: Files,
    pattern: Annotated[str, Setting(fixed=True, least=1)] = "**",
    format: Annotated[Literal["whole", "lines", "csv", "jsonl"], Setting(fixed=True)] = "whole",
    charset: Annotated[str, Setting(fixed=True)] = "",
    skip_lines: Annotated[int, Setting(least=0)] = 0,
    delimiter: Annotated[str, Setting(fixed=True, least=1, most=1)] = "",
    columns: Annotated[list[str] | None, Setting(fixed=True, least=1)] = None,
    totals_row: Annotated[Literal["fail", "skip", "keep"], Setting(fixed=True)] = "fail",
    batch_size: Annotated[int, Setting(least=0, most=10_000)] = 0,
    timeout: Annotated[Duration, Setting(fixed=True, least=0.1, most=600)] = _HALF_A_MINUTE,
    max_bytes: Annotated[int, Setting(least=1)] = MAX_WHOLE_BYTES,
) -> Trigger:
    """Run the flow for each file that is written under a `file` connector's root, or for each of its records.

    It sets `vars.filePath` and, for a record, `vars.fileLine`. A file is streamed, in order, over as many
    invocations as it takes. A record whose run fails is retried or dead-lettered by itself, and the rest go
    on. The bucket must send its events to EventBridge.

    pattern: Which files, from the root. `*` stays within a folder, and `**` does not.
    format: `whole` gives a `.json` file's value, and any other file as raw content. `lines` gives each
        line's text, `jsonl` its JSON, and `csv` each row as an object of strings. Blank lines are skipped.
    charset: Such as `windows-1252`. The default is UTF-8 or UTF-16, and a byte order mark always decides.
    skipLines: How many lines to pass over first, such as a title above a CSV header.
    delimiter: Between the cells of a CSV file. By default the file shows it: `,`, `;`, tab or `|`.
    columns: The names of the columns, for a CSV file that has no header.
    totalsRow: What becomes of a CSV row that holds only a label such as `Total`, and numbers.
    batchSize: Makes the body a list of up to this many records.
    timeout: For one run.
    maxBytes: With `whole`, a larger file is dead-lettered.
    """
    layout = Layout(format, charset, skip_lines, delimiter, columns, totals_row)
    Intake(host, connector, pattern, layout, batch_size, timeout, max_bytes)

    def trigger(event: Any, invocation: Invocation) -> None:
        raise FlowError("a file source takes its events from its own queue")

    return trigger
