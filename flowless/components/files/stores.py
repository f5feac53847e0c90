"""Files under a root, in S3 or in a folder. Paths are from the root, with `/` between their parts."""

from __future__ import annotations

import os
import re

from flowless.plugin import FlowError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.plugin import Host

    Version = dict[str, Any]
    """One state of a file: `path`, `size`, `etag`, and in a versioned bucket `versionId`."""


def split_root(root: str) -> tuple[str, str]:
    """The bucket and the start of its keys. Both are empty for a folder."""
    if not root.startswith("s3://"):
        return "", ""
    bucket, _, prefix = root.removeprefix("s3://").rstrip("/").partition("/")
    return bucket, prefix and f"{prefix}/"


def checked_path(path: str) -> str:
    """The path without `./`. Both stores refuse the same ones."""
    parts = [part for part in path.split("/") if part != "."]
    if ".." in parts or path.startswith("/"):
        raise FlowError(f"the path {path!r} leaves the connector's root")
    if not parts or "" in parts or re.search(r"[\\\x00-\x1f]", path):
        raise FlowError(f"the path {path!r} does not name a file; write it as folder/name.ext")
    return "/".join(parts)


def _gone(path: str) -> FlowError:
    return FlowError(f'there is no file "{path}"', status=404)


def _changed(path: str) -> FlowError:
    return FlowError(f'"{path}" was replaced or deleted before it had been read')


def _refused(verb: str, path: str, error: OSError) -> FlowError:
    reasons = {
        IsADirectoryError: "it is a folder",
        **dict.fromkeys((FileExistsError, NotADirectoryError), "a file stands where it needs a folder"),
    }
    return FlowError(f'"{path}" cannot be {verb}: {reasons.get(type(error), error.strerror)}')


class Bucket:
    def __init__(self, host: Host, name: str, prefix: str, owner: str) -> None:
        self._host = host
        self._name = name
        self._prefix = prefix
        self._owner = owner

    def read_whole(self, path: str, length: int) -> tuple[bytes, int]:
        """The file as it is now, and its size. One longer than `length` gives no bytes."""
        try:
            found = self._client.get_object(**self._address(path))
        except self._client.exceptions.NoSuchKey:
            raise _gone(path) from None
        size = found["ContentLength"]
        try:
            return (found["Body"].read() if size <= length else b""), size
        finally:
            found["Body"].close()

    def read(self, version: Version, start: int, length: int) -> bytes:
        which = (
            {"VersionId": version["versionId"]} if version.get("versionId") else {"IfMatch": version["etag"]}
        )
        try:
            found = self._client.get_object(
                **self._address(version["path"]), **which, Range=f"bytes={start}-{start + length - 1}"
            )
        except self._client.exceptions.ClientError as error:
            if error.response["Error"]["Code"] in ("NoSuchKey", "NoSuchVersion", "PreconditionFailed"):
                raise _changed(version["path"]) from None
            raise
        return bytes(found["Body"].read())

    def write(self, path: str, data: bytes, content_type: str) -> None:
        self._client.put_object(**self._address(path), Body=data, ContentType=content_type)

    @property
    def _client(self) -> Any:
        return self._host.aws.client("s3")

    def _address(self, path: str) -> dict[str, str]:
        aws = self._host.aws
        bucket = self._name.format(account=aws.account, region=aws.region)
        return {
            "Bucket": bucket,
            "Key": self._prefix + path,
            "ExpectedBucketOwner": self._owner or aws.account,
        }


class Folder:
    def __init__(self, root: str, scratch: str = "") -> None:
        """With `scratch`, what is written goes to that folder, and hides the root's file of the same path."""
        self.root = os.path.realpath(root)
        self._scratch = scratch

    def read_whole(self, path: str, length: int) -> tuple[bytes, int]:
        try:
            with open(self._file(path), "rb") as file:
                size = os.fstat(file.fileno()).st_size
                return (file.read() if size <= length else b""), size
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            raise _gone(path) from None
        except OSError as error:
            raise _refused("read", path, error) from None

    def read(self, version: Version, start: int, length: int) -> bytes:
        try:
            with open(self._file(version["path"]), "rb") as file:
                file.seek(start)
                data = file.read(length)
                if etag_of(os.fstat(file.fileno())) == version["etag"]:
                    return data
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            pass
        except OSError as error:
            raise _refused("read", version["path"], error) from None
        raise _changed(version["path"])

    def write(self, path: str, data: bytes, content_type: str) -> None:
        target = self._file(path, to_write=True)
        folder = os.path.dirname(target)
        # As in S3, nobody sees half a file.
        draft = os.path.join(folder, f".{os.urandom(8).hex()}")
        try:
            os.makedirs(folder, exist_ok=True)
            with open(draft, "wb") as file:
                file.write(data)
            os.replace(draft, target)
        except OSError as error:
            raise _refused("written", path, error) from None
        finally:
            if os.path.exists(draft):
                os.remove(draft)

    def _file(self, path: str, to_write: bool = False) -> str:
        file = os.path.realpath(os.path.join(self.root, path))
        if not file.startswith(os.path.join(self.root, "")):
            raise FlowError(f"the path {path!r} leaves the connector's root")
        if self._scratch:
            # By its whole path, since the roots of two connectors may overlap.
            own = os.path.join(self._scratch, os.path.splitdrive(file)[1].lstrip(os.sep))
            if to_write or os.path.isfile(own):
                return own
        return file


def etag_of(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns}-{status.st_size}"
