from __future__ import annotations

from flowless.components.files.connector import Files
from flowless.components.files.globs import fixed_folder, matches
from flowless.plugin import FlowError, Message, Setting, Step, TextExpr, block
from flowless.plugin.content import deliver

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


@block("file-list", plan="flowless.components.files.plan:plan_list", network=True)
def file_list(
    connector: Files,
    path: TextExpr | None = None,
    pattern: Annotated[str, Setting(fixed=True, least=1)] = "**",
    as_: str = "",
    max_files: Annotated[int, Setting(least=1)] = 10_000,
) -> Step:
    """Make the body a list of files, as `{path, size, modified}`, in the order of their paths.

    Each `path` is from the connector's root, as the other file blocks take it.

    connector: A `file` connector.
    path: The folder to look in. The default is the connector's root.
    pattern: Which files, from that folder, as for the `file` source.
    as: A variable for the result, which leaves the body as it is.
    maxFiles: More files than this fail the block.
    """
    start = fixed_folder(pattern)
    is_deep = "**" in pattern or "/" in pattern[len(start) :]

    def run(message: Message) -> None:
        given = path(message) if path else "."
        folder = "" if given in (".", "./") else connector.checked(given.removesuffix("/")) + "/"
        found = []
        for file in connector.store.list(folder + start, is_deep):
            if matches(pattern, file["path"][len(folder) :]):
                found.append(file)
                if len(found) > max_files:
                    raise FlowError(f'more files match "{folder}{pattern}" than maxFiles, {max_files:,}')
        deliver(message, as_, sorted(found, key=lambda file: file["path"]))

    return run
