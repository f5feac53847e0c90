"""Checks that the bucket which a `file` source watches will send its events."""

from __future__ import annotations

from flowless.components.files.stores import split_root
from flowless.plugin.planning import Account, Site


def check_watched_bucket(site: Site, account: Account) -> None:
    """Otherwise the deploy would succeed and the flow would never run.

    The stack cannot turn the events on: writing a bucket's notifications replaces all of them.
    """
    settings = site.settings.connector.settings
    bucket = split_root(settings.root)[0].format(account=account.id, region=account.region)
    at, s3 = settings.position("root"), account.client("s3")
    if settings.account not in ("", account.id):
        text = f"account {settings.account} must forward the events of {bucket} to this one"
        site.problems.add(at, text, "warning")
        return
    address = {"Bucket": bucket, "ExpectedBucketOwner": account.id}
    # A missing bucket only warns, as any refusal does. The stack itself may be about to create it.
    notifications = s3.get_bucket_notification_configuration(**address)
    region = s3.get_bucket_location(**address).get("LocationConstraint") or "us-east-1"
    if {"EU": "eu-west-1"}.get(region, region) != account.region:
        site.problems.add(at, f"{bucket} is in {region}, so its events do not reach {account.region}")
    elif "EventBridgeConfiguration" not in notifications:
        site.problems.add(
            at,
            f'{bucket} does not send its events to EventBridge, so flow "{site.flow.name}" would never '
            "run; turn on Amazon EventBridge in the bucket's properties",
        )
