"""Files under a root, in S3 or in a folder. Paths are from the root, with `/` between their parts."""

from __future__ import annotations

import os
import posixpath
import re
from contextlib import suppress

from flowless.plugin import INTERMITTENT, FlowError
from flowless.plugin.content import utc_text

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

    from flowless.plugin import Host

    Version = dict[str, Any]
    """One state of a file: `path`, `size`, `etag`, and in a versioned bucket `versionId`."""

_LARGEST_COPY = 5 << 30
"""What S3 copies in one request."""
_COPIED_HEADERS = ("CacheControl", "ContentDisposition", "ContentEncoding", "ContentType", "Metadata")
_NOT_THERE = ("404", "NoSuchKey", "NoSuchVersion", "PreconditionFailed")
_MOVED = ".flowless-moved"


def split_root(root: str) -> tuple[str, str]:
    """The bucket and the start of its keys. Both are empty for a folder."""
    if not root.startswith("s3://"):
        return "", ""
    bucket, _, prefix = root.removeprefix("s3://").rstrip("/").partition("/")
    return bucket, prefix and f"{prefix}/"


def checked_path(path: str, may_go_up: bool = False) -> str:
    """The path without `./` and `../`. Both stores refuse the same ones."""
    parts = [part for part in path.split("/") if part != "."]
    if path.startswith("/") or (".." in parts and posixpath.normpath(path).split("/")[0] == ".."):
        raise _escapes(path)
    if ".." in parts and not may_go_up:
        # Data could otherwise lead out of the folder that a flow has put before it.
        raise FlowError(f'the path {path!r} has "..", which is not allowed under an S3 root')
    if ".." in parts and "" not in parts:
        parts = [part for part in posixpath.normpath(path).split("/") if part != "."]
    if not parts or "" in parts or re.search(r"[\\\x00-\x1f]", path):
        raise FlowError(f"the path {path!r} does not name a file; write it as folder/name.ext")
    return "/".join(parts)


def _escapes(path: str) -> FlowError:
    return FlowError(f"the path {path!r} escapes the connector root")


def gone(path: str) -> FlowError:
    return FlowError(f'there is no file "{path}"', status=404)


class Changed(FlowError):
    def __init__(self, path: str) -> None:
        super().__init__(f'"{path}" was replaced or deleted before it had been read')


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
            raise gone(path) from None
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
            if error.response["Error"]["Code"] in _NOT_THERE:
                raise Changed(version["path"]) from None
            raise
        return bytes(found["Body"].read())

    def write(self, path: str, data: bytes, content_type: str) -> None:
        self._client.put_object(**self._address(path), Body=data, ContentType=content_type)

    def exists(self, path: str) -> bool:
        return self._head(path) is not None

    def list(self, folder: str, is_deep: bool) -> Iterator[dict[str, Any]]:
        request = self._address(folder)
        request["Prefix"] = request.pop("Key")
        if not is_deep:
            request["Delimiter"] = "/"
        while True:
            page = self._client.list_objects_v2(**request)
            for found in page.get("Contents", ()):
                modified = utc_text(found["LastModified"].timestamp())
                yield {"path": found["Key"][len(self._prefix) :], "size": found["Size"], "modified": modified}
            if not page.get("IsTruncated"):
                return
            request["ContinuationToken"] = page["NextContinuationToken"]

    def move(self, path: str, target: str, etag: str = "") -> bool:
        """False if the file is not there, or has another `etag`. An upload that comes meanwhile stays."""
        found = self._head(path)
        if found is None or etag not in ("", found["ETag"].strip('"')):
            return False
        try:
            self._copy(self._address(path), self._address(target), found)
        except self._client.exceptions.ClientError as error:
            if error.response["Error"]["Code"] not in _NOT_THERE:
                raise
            raise FlowError(f'"{path}" changed while it was being moved', kind=INTERMITTENT) from None
        try:
            self._client.delete_object(**self._address(path), IfMatch=found["ETag"])
        except self._client.exceptions.ClientError as error:
            if error.response["Error"]["Code"] not in (*_NOT_THERE, "ConditionalRequestConflict"):
                raise
        return True

    def _copy(self, old: dict[str, str], new: dict[str, str], found: dict[str, Any]) -> None:
        s3, size = self._client, found["ContentLength"]
        source = {
            "CopySource": {"Bucket": old["Bucket"], "Key": old["Key"]},
            "CopySourceIfMatch": found["ETag"],
            "ExpectedSourceBucketOwner": old["ExpectedBucketOwner"],
        }
        if size <= _LARGEST_COPY:
            s3.copy_object(**new, **source)
            return
        headers = {name: found[name] for name in _COPIED_HEADERS if name in found}
        upload = {**new, "UploadId": s3.create_multipart_upload(**new, **headers)["UploadId"]}
        try:
            parts = []
            for number, start in enumerate(range(0, size, _LARGEST_COPY), 1):
                span = f"bytes={start}-{min(start + _LARGEST_COPY, size) - 1}"
                part = s3.upload_part_copy(**upload, **source, PartNumber=number, CopySourceRange=span)
                parts.append({"PartNumber": number, "ETag": part["CopyPartResult"]["ETag"]})
            s3.complete_multipart_upload(**upload, MultipartUpload={"Parts": parts})
        except BaseException:
            # Its parts would be billed for ever.
            with suppress(Exception):
                s3.abort_multipart_upload(**upload)
            raise

    def _head(self, path: str) -> dict[str, Any] | None:
        try:
            return self._client.head_object(**self._address(path))  # type: ignore[no-any-return]
        except self._client.exceptions.ClientError as error:
            if error.response["Error"]["Code"] in _NOT_THERE:
                return None
            raise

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
    def __init__(self, root: str, scratch: str = "", makes_folders: bool = True) -> None:
        """With `scratch`, what is written goes to that folder, and hides the root's file of the same path.

        A file of the root that has been moved is then hidden by a folder there.
        """
        self.root = os.path.realpath(root)
        self._scratch = scratch
        self._makes_folders = makes_folders

    def read_whole(self, path: str, length: int) -> tuple[bytes, int]:
        try:
            with open(self._file(path), "rb") as file:
                size = os.fstat(file.fileno()).st_size
                return (file.read() if size <= length else b""), size
        except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
            raise gone(path) from None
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
        raise Changed(version["path"])

    def write(self, path: str, data: bytes, content_type: str) -> None:
        target = self._file(path, to_write=True)
        folder = os.path.dirname(target)
        # As in S3, nobody sees half a file.
        draft = os.path.join(folder, f".{os.urandom(8).hex()}")
        try:
            self._make_folder_for(path)
            with open(draft, "wb") as file:
                file.write(data)
            os.replace(draft, target)
        except OSError as error:
            raise _refused("written", path, error) from None
        finally:
            if os.path.exists(draft):
                os.remove(draft)

    def exists(self, path: str) -> bool:
        return os.path.isfile(self._file(path))

    def list(self, folder: str, is_deep: bool) -> Iterator[dict[str, Any]]:
        paths: set[str] = set()
        for top in {os.path.join(self.root, folder), self._file(f"{folder}name", to_write=True)[:-4]}:
            for inner, _, names in os.walk(top):
                paths.update(
                    folder + os.path.join(inner, name)[len(top) :].replace(os.sep, "/") for name in names
                )
                if not is_deep:
                    break
        for path in paths:
            # A link may lead out of the root, or to nothing.
            with suppress(FlowError, OSError):
                status = os.stat(self._file(path))
                modified = utc_text(status.st_mtime)
                yield {"path": path, "size": status.st_size, "modified": modified}

    def move(self, path: str, target: str, etag: str = "") -> bool:
        old, own, new = self._file(path), self._file(path, to_write=True), self._file(target, to_write=True)
        if not os.path.isfile(old) or etag not in ("", etag_of(os.stat(old))):
            return False
        try:
            self._make_folder_for(target)
            if old == own:
                os.replace(old, new)
            else:
                with open(old, "rb") as file:
                    self.write(target, file.read(), "")
            if self._scratch:
                os.makedirs(own + _MOVED, exist_ok=True)
        except OSError as error:
            raise _refused("written", target, error) from None
        return True

    def _make_folder_for(self, path: str) -> None:
        folder = os.path.dirname(self._file(path, to_write=True))
        in_root = os.path.dirname(os.path.join(self.root, path))
        if not (self._makes_folders or os.path.isdir(folder) or os.path.isdir(in_root)):
            raise FlowError(f'"{path}" cannot be written: no such file or directory, and createDirs is false')
        os.makedirs(folder, exist_ok=True)

    def _file(self, path: str, to_write: bool = False) -> str:
        file = os.path.realpath(os.path.join(self.root, path))
        if not file.startswith(os.path.join(self.root, "")):
            raise _escapes(path)
        if self._scratch:
            # By its whole path, since the roots of two connectors may overlap.
            own = os.path.join(self._scratch, os.path.splitdrive(file)[1].lstrip(os.sep))
            if to_write or os.path.isfile(own) or os.path.isdir(own + _MOVED):
                return own
        return file


def etag_of(status: os.stat_result) -> str:
    return f"{status.st_mtime_ns}-{status.st_size}"
