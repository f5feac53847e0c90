"""A stack's bundles, templates and history in the artifact bucket."""

from __future__ import annotations

import json
from collections.abc import Mapping
from typing import Any

from flowless.aws.account import Account, at_once
from flowless.aws.bundle.bundler import Bundle
from flowless.aws.deploy.buckets import empty_bucket
from flowless.aws.deploy.interim import is_interim
from flowless.aws.stack.metadata import Template, compact, digest_of
from flowless.language.problems import UserError

_INLINE_BYTES = 51_200
_HISTORY_VERSION = 1


class Artifacts:
    def __init__(self, account: Account, bucket: str, prefix: str) -> None:
        self.bucket = bucket
        self._account = account
        self._prefix = prefix
        self._where = {"Bucket": bucket, "ExpectedBucketOwner": account.id}
        self._s3 = account.client("s3")

    def missing(self, keys: set[str]) -> set[str]:
        listed = self._account.pages(
            "s3", "list_objects_v2", "Contents", Prefix=f"{self._prefix}code/", **self._where
        )
        return keys - {found["Key"] for found in listed}

    def upload(self, bundles: Mapping[str, Bundle]) -> None:
        """`bundles` are by key."""
        at_once(lambda key: self._put(key, b"".join(bundles[key].chunks)), bundles, most=8)

    def template_argument(self, template: Template) -> dict[str, str]:
        """The template for CreateChangeSet: itself, or a large one's address."""
        body = compact(template)
        if len(body) <= _INLINE_BYTES:
            return {"TemplateBody": body.decode()}
        key = f"{self._prefix}templates/{digest_of(template)}.json"
        self._put(key, body)
        return {"TemplateURL": f"{self._s3.meta.endpoint_url}/{self.bucket}/{key}"}

    def record_predecessor(self, new: Template, old: Template, given: list[str]) -> None:
        """Written before the update starts, so that an interrupted command loses no history."""
        own: dict[str, Any] = {"version": _HISTORY_VERSION, "template": old, "givenEnv": given}
        # Nobody wants to return to the middle of a deploy.
        record = self.predecessor(old) if is_interim(old) else own
        if record and digest_of(record["template"]) != digest_of(new):
            self._put(self._history_key(new), json.dumps(record).encode())

    def predecessor(self, template: Template) -> dict[str, Any] | None:
        try:
            found = self._s3.get_object(Key=self._history_key(template), **self._where)
        except self._s3.exceptions.NoSuchKey:
            return None
        record: dict[str, Any] = json.load(found["Body"])
        if record["version"] > _HISTORY_VERSION:
            raise UserError("a newer flowless made the last deploy; upgrade to roll it back")
        return record

    def delete_all(self) -> None:
        empty_bucket(self._account, self.bucket, self._prefix)

    def _history_key(self, template: Template) -> str:
        return f"{self._prefix}before/{digest_of(template)}.json"

    def _put(self, key: str, body: bytes) -> None:
        self._s3.put_object(Key=key, Body=body, **self._where)
