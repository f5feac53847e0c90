from __future__ import annotations

from flowless.components.files.connector import Files
from flowless.plugin import FlowError, Message, Setting, Step, TextExpr, block
from flowless.plugin.content import BINARY, as_base64, content_type_of, deliver, hold
from flowless.plugin.formats import MAX_WHOLE_BYTES, FileFormat, Input, check_size, read_body

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal


@block("file-read", plan="flowless.components.files.plan:plan_read", network=True)
def file_read(
    connector: Files,
    path: TextExpr,
    format: FileFormat = "whole",
    as_: str = "",
    charset: Annotated[str, Setting(fixed=True)] = "",
    skip_lines: Annotated[int, Setting(least=0)] = 0,
    delimiter: Annotated[str, Setting(fixed=True, least=1, most=1)] = "",
    quoting: bool | None = None,
    columns: Annotated[list[str] | None, Setting(fixed=True, least=1)] = None,
    totals_row: Annotated[Literal["fail", "skip", "keep"], Setting(fixed=True)] = "fail",
    sheet: str = "",
    record_path: Annotated[str, Setting(fixed=True)] = "",
    lists: Annotated[list[str] | None, Setting(fixed=True)] = None,
    entries: str = "",
    max_bytes: Annotated[int, Setting(least=1)] = MAX_WHOLE_BYTES,
    encoding: Annotated[Literal["text", "base64"] | None, Setting(fixed=True)] = None,
    content_type: str = "",
    result_var: str = "",
    layout: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Read a file into the body. A missing one fails with status 404.

    connector: A `file` connector.
    path: The file's path from the connector's root, which it cannot leave.
    format: As for the `file` source. A format that has records gives a list of them.
    as: A variable for the result, which leaves the body as it is.
    charset: As for the `file` source.
    skipLines: As for the `file` source.
    delimiter: As for the `file` source.
    quoting: As for the `file` source.
    columns: As for the `file` source.
    totalsRow: As for the `file` source.
    sheet: As for the `file` source.
    recordPath: As for the `file` source.
    lists: As for the `file` source.
    entries: As for the `file` source.
    maxBytes: A file that is larger, or expands to more, fails the block.
    encoding: In place of `format`: gives raw content whose `rawData` is the file's text, or its base64. A
        `.json` file is then not parsed.
    contentType: The type of the raw content. By default, it comes from the file's name.
    resultVar: A variable for the bare text or base64, which leaves the body as it is.
    """

    def fetch(message: Message, name: str) -> tuple[bytes, int]:
        try:
            return connector.store.read_whole(name, max_bytes)
        except FlowError as error:
            # A run that has waited may find that the source has moved its file since.
            if error.status == 404 and connector.moved_path and name == message.vars.get("filePath"):
                return connector.store.read_whole(connector.moved_path(name), max_bytes)
            raise

    def run(message: Message) -> None:
        name = connector.checked(path(message))
        data, size = fetch(message, name)
        check_size(name, size, max_bytes)
        body, is_raw = read_body(Input.of(name, data, max_bytes), layout)
        if encoding:
            kind = content_type_of(name) or ("text/plain" if encoding == "text" else BINARY)
            text = body if encoding == "text" else as_base64(body)
            body, is_raw = {"contentType": kind, "rawData": text}, True
        if content_type and is_raw:
            body = {**body, "contentType": content_type}
        if result_var:
            message.vars[result_var] = body["rawData"]
        elif not is_raw:
            deliver(message, as_, body)
        elif as_:
            hold(message, as_, body)
        else:
            message.body, message.raw = body, True

    return run
