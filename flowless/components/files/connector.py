from __future__ import annotations

import os

from flowless.components.files.stores import Bucket, Folder, checked_path, split_root
from flowless.plugin import Connector, Host, Setting, connector

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated


@connector("file", plan="flowless.components.files.plan:plan_connector")
class Files(Connector):
    """A place for the `file` source and the `file-…` blocks: S3, or a folder on a laptop.

    The bucket is yours, and must be in the function's region. `deploy` checks that, and that a watched bucket
    sends its events to EventBridge. A path that leaves the root is refused, as is any path with `..` under an
    S3 root.

    root: `s3://bucket/prefix`, where `{account}` and `{region}` in the bucket's name are the stack's. A
        folder works for local runs only.
    localRoot: The folder that stands in for S3 in local runs, from the service's folder. The default is
        `.flowless/files/<bucket>/<prefix>`.
    account: The account that must own the bucket. The default is the function's.
    createDirs: Whether a write makes the folders that it needs. Only a `root` that is a folder can refuse to.
    """

    def __init__(
        self,
        host: Host,
        root: Annotated[str, Setting(fixed=True, least=1)],
        local_root: Annotated[str, Setting(fixed=True)] = "",
        account: Annotated[str, Setting(fixed=True)] = "",
        create_dirs: Annotated[bool, Setting(fixed=True)] = True,
    ) -> None:
        bucket, self.prefix = split_root(root)
        self._is_folder = not bucket
        self.moved_path: Callable[[str], str] | None = None
        """Where the function's `file` source moves a file that it has finished."""
        self.store: Bucket | Folder
        if host.local:
            folder = os.path.join(host.folder, local_folder(root, local_root))
            self.store = Folder(folder, getattr(host, "scratch", ""), create_dirs)
        else:
            self.store = Bucket(host, bucket, self.prefix, account)

    def checked(self, path: str) -> str:
        return checked_path(path, may_go_up=self._is_folder)


def local_folder(root: str, local_root: str) -> str:
    bucket, prefix = split_root(root)
    return local_root or (os.path.join(".flowless", "files", bucket, prefix) if bucket else root)
