from __future__ import annotations

from flowless.components.files.connector import Files
from flowless.components.files.stores import gone
from flowless.plugin import Message, Step, TextExpr, block


@block("file-move", plan="flowless.components.files.plan:plan_move", network=True)
def file_move(connector: Files, path: TextExpr, to: TextExpr) -> Step:
    """Move a file, in place of any at its new path. The message passes through.

    It is safe to repeat: a file that is gone from `path` and is at `to` counts as moved. One that is at
    neither fails with status 404.

    S3 cannot rename an object, so a move is a copy and then a delete. An upload that comes in between is
    kept.

    connector: A `file` connector.
    path: The file's path from the connector's root, which it cannot leave.
    to: The new path. One that ends with `/` is a folder, in which the file keeps its name.
    """

    def run(message: Message) -> None:
        old, new = connector.checked(path(message)), to(message)
        new = connector.checked(new + old.rpartition("/")[2] if new.endswith("/") else new)
        if not ((old != new and connector.store.move(old, new)) or connector.store.exists(new)):
            raise gone(old)

    return run
