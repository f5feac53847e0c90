"""Checks that the buckets which `file` sources watch will send their events."""

from __future__ import annotations

from collections.abc import Callable

from botocore.exceptions import ClientError

from flowless.aws.account import Account, error_code
from flowless.compiler.service import Service
from flowless.components.files.stores import split_root
from flowless.language.problems import UserError


def check_watched_buckets(service: Service, account: Account, say: Callable[[str], None]) -> None:
    """Otherwise the deploy would succeed and the flow would never run.

    The stack cannot turn the events on: writing a bucket's notifications replaces all of them.
    """
    for flow in service.flows.values():
        if flow.source is None or flow.source.type != "file":
            continue
        settings = flow.source.settings.connector.settings
        bucket = split_root(settings.root)[0].format(account=account.id, region=account.region)
        at, s3 = settings.position("root"), account.client("s3")
        address = {"Bucket": bucket, "ExpectedBucketOwner": account.id}
        if settings.account not in ("", account.id):
            say(f"warning: {at}: account {settings.account} must forward the events of {bucket} to this one")
            continue
        try:
            notifications = s3.get_bucket_notification_configuration(**address)
            region = s3.get_bucket_location(**address).get("LocationConstraint") or "us-east-1"
        except ClientError as error:
            # The stack itself may be about to create it.
            say(f"warning: {at}: cannot tell if {bucket} sends events to EventBridge: {error_code(error)}")
            continue
        if {"EU": "eu-west-1"}.get(region, region) != account.region:
            raise UserError(f"{at}: {bucket} is in {region}, so its events do not reach {account.region}")
        if "EventBridgeConfiguration" not in notifications:
            raise UserError(
                f'{at}: {bucket} does not send its events to EventBridge, so flow "{flow.name}" would never '
                "run; turn on Amazon EventBridge in the bucket's properties"
            )
