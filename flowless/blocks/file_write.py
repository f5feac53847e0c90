from __future__ import annotations

from flowless.connectors.file import Files
from flowless.plugin import ContentExpr, Message, Setting, Step, TextExpr, block
from flowless.runtime.content import BINARY
from flowless.runtime.data.contents import JSON, content_type_of
from flowless.runtime.data.payloads import outgoing
from flowless.runtime.data.stores import checked_path
from flowless.runtime.values import to_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any


@block("file-write", plan="flowless.compiler.plans.files:plan_write")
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
    contentType: The object's media type in S3. The default comes from the content, or the file's name.
    """

    def run(message: Message) -> None:
        name = checked_path(path(message))
        if built:
            value = built(message, content_type or content_type_of(name))
        else:
            value = content(message) if content else message.body
        if sent := outgoing(message, value):
            data, own_type = sent[0], sent[1] or content_type_of(name)
        else:
            data = to_text(value).encode()
            own_type = (content_type_of(name) or "text/plain") if isinstance(value, str) else JSON
        connector.store.write(name, data, content_type or own_type or BINARY)

    return run
