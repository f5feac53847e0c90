from __future__ import annotations

from flowless.components.files.connector import Files
from flowless.components.files.stores import checked_path
from flowless.plugin import FlowError, Message, Setting, Step, TextExpr, block
from flowless.plugin.content import MAX_WHOLE_BYTES, check_size, decode, deliver, hold, whole_body

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal


@block("file-read", plan="flowless.components.files.plan:plan_read")
def file_read(
    connector: Files,
    path: TextExpr,
    format: Annotated[Literal["whole", "text", "lines", "csv", "jsonl"], Setting(fixed=True)] = "whole",
    as_: str = "",
    charset: Annotated[str, Setting(fixed=True)] = "",
    skip_lines: Annotated[int, Setting(least=0)] = 0,
    delimiter: Annotated[str, Setting(fixed=True, least=1, most=1)] = "",
    columns: Annotated[list[str] | None, Setting(fixed=True, least=1)] = None,
    totals_row: Annotated[Literal["fail", "skip", "keep"], Setting(fixed=True)] = "fail",
    max_bytes: Annotated[int, Setting(least=1)] = MAX_WHOLE_BYTES,
) -> Step:
    """Read a file into the body. A missing one fails with status 404.

    connector: A `file` connector.
    path: From the connector's root, which it cannot leave.
    format: `whole` gives a `.json` file's value, and any other file as raw content. `text` gives a string.
        The others give a list of the records that the `file` source would.
    as: A variable for the result, which leaves the body as it is.
    charset: As for the `file` source.
    skipLines: As for the `file` source.
    delimiter: As for the `file` source.
    columns: As for the `file` source.
    totalsRow: As for the `file` source.
    maxBytes: A larger file fails the block.
    """

    def records_in(name: str, data: bytes) -> list[Any]:
        from flowless.plugin.content import Layout, Records, Unreadable

        layout = Layout(format, charset, skip_lines, delimiter, columns, totals_row)
        records = []
        for line, record in Records(name, lambda at, length: data[at : at + length], len(data), layout):
            if type(record) is Unreadable:
                raise FlowError(f"{name}:{line}: {record.reason}")
            records.append(record)
        return records

    def run(message: Message) -> None:
        name = checked_path(path(message))
        data, size = connector.store.read_whole(name, max_bytes)
        check_size(name, size, max_bytes)
        if format != "whole":
            deliver(message, as_, decode(name, data, charset) if format == "text" else records_in(name, data))
            return
        body, is_raw = whole_body(name, data, charset)
        if not is_raw:
            deliver(message, as_, body)
        elif as_:
            hold(message, as_, body)
        else:
            message.body, message.raw = body, True

    return run
