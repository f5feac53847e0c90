"""Empties buckets, which CloudFormation deletes only when nothing is in them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from flowless.aws.account import Account
from flowless.language.problems import UserError

_DELETE_BATCH = 1000


def versions_in(account: Account, bucket: str, prefix: str = "") -> Iterator[dict[str, Any]]:
    """Every version and delete marker. Only a version has a `Size`."""
    s3 = account.client("s3")
    with suppress(s3.exceptions.NoSuchBucket):
        pages = s3.get_paginator("list_object_versions")
        for page in pages.paginate(Bucket=bucket, Prefix=prefix, ExpectedBucketOwner=account.id):
            yield from page.get("Versions", ())
            yield from page.get("DeleteMarkers", ())


def empty_bucket(account: Account, bucket: str, prefix: str = "") -> None:
    found = [{"Key": v["Key"], "VersionId": v["VersionId"]} for v in versions_in(account, bucket, prefix)]
    for start in range(0, len(found), _DELETE_BATCH):
        batch = {"Objects": found[start : start + _DELETE_BATCH], "Quiet": True}
        answer = account.client("s3").delete_objects(
            Bucket=bucket, Delete=batch, ExpectedBucketOwner=account.id
        )
        for error in answer.get("Errors", ()):
            raise UserError(f"cannot delete s3://{bucket}/{error['Key']}: {error['Message']}")


def delete_bucket(account: Account, bucket: str) -> None:
    s3 = account.client("s3")
    empty_bucket(account, bucket)
    with suppress(s3.exceptions.NoSuchBucket):
        s3.delete_bucket(Bucket=bucket, ExpectedBucketOwner=account.id)
