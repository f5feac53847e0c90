from __future__ import annotations

from flowless.components.files.connector import Files
from flowless.components.files.stores import checked_path
from flowless.plugin import ContentExpr, Message, Setting, Step, TextExpr, block, to_text
from flowless.plugin.content import BINARY, JSON, content_type_of, outgoing

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

_DELIMITERS = {"text/csv": ",", "text/tab-separated-values": "\t"}


@block("file-write", plan="flowless.components.files.plan:plan_write")
def file_write(
    connector: Files,
    path: TextExpr,
    content: ContentExpr | None = None,
    content_type: str = "",
    built: Annotated[Any, Setting(planned=True)] = None,
) -> Step:
    """Write a file, in place of any at that path. The message passes through.

    connector: A `file` connector.
    path: From the connector's root, which it cannot leave.
    content: A string is written as UTF-8, bytes and raw content as they are, and any other value as
        JSON. The default is the body. Data that it joins into text is escaped for the file's type.
        In a CSV file, a list of maps or of lists is written as rows.
    contentType: The object's media type in S3. The default comes from the content, or the file's name.
    """

    def run(message: Message) -> None:
        name = checked_path(path(message))
        kind = content_type or content_type_of(name)
        if built:
            value = built(message, kind)
        elif content:
            value = content(message)
        else:
            value = message.body
        if sent := outgoing(message, value):
            data, own_type = sent[0], sent[1] or content_type_of(name)
        elif isinstance(value, list | dict) and (delimiter := _DELIMITERS.get(kind.partition(";")[0])):
            from flowless.plugin.markup import write_rows

            data, own_type = write_rows(value, delimiter).encode(), kind
        else:
            data = to_text(value).encode()
            own_type = (content_type_of(name) or "text/plain") if isinstance(value, str) else JSON
        connector.store.write(name, data, content_type or own_type or BINARY)

    return run
