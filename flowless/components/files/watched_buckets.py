"""Checks that the bucket which a `file` source watches will send its events."""

from __future__ import annotations

import re
from typing import Any

from flowless.components.files.stores import split_root
from flowless.plugin.planning import Account, Site

_EVENTS_ON = "NotificationConfiguration: {EventBridgeConfiguration: {EventBridgeEnabled: true}}"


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
    declared = _declared(site, bucket, account)
    if declared and _sends_events(declared):
        return
    address = {"Bucket": bucket, "ExpectedBucketOwner": account.id}
    try:
        notifications = s3.get_bucket_notification_configuration(**address)
    except s3.exceptions.NoSuchBucket:
        # Only a warning where it is not declared, since a name that CloudFormation computes may be this one.
        if not declared:
            text = f'there is no bucket {bucket} yet, and flow "{site.flow.name}" cannot run until there is'
            site.problems.add(at, text, "warning")
            return
        notifications = {}
    else:
        region = s3.get_bucket_location(**address).get("LocationConstraint") or "us-east-1"
        if {"EU": "eu-west-1"}.get(region, region) != account.region:
            site.problems.add(at, f"{bucket} is in {region}, so its events do not reach {account.region}")
            return
    if "EventBridgeConfiguration" not in notifications:
        remedy = (
            f"give it {_EVENTS_ON}" if declared else "turn on Amazon EventBridge in the bucket's properties"
        )
        site.problems.add(
            at,
            f'{bucket} does not send its events to EventBridge, so flow "{site.flow.name}" would never '
            f"run; {remedy}",
        )


def _declared(site: Site, bucket: str, account: Account) -> dict[str, Any] | None:
    """The properties of the bucket of that name under `aws.resources`."""
    for resource in site.service.files.aws.resources.values():
        properties: dict[str, Any] = resource.get("Properties") or {}
        if resource["Type"] == "AWS::S3::Bucket" and _text(properties.get("BucketName"), account) == bucket:
            return properties
    return None


def _text(value: Any, account: Account) -> Any:
    """What CloudFormation makes of a `Ref` or an `Fn::Sub`, as far as that is known before a deploy."""
    known = {"AWS::AccountId": account.id, "AWS::Region": account.region}
    match value:
        case {"Ref": str(name)}:
            return known.get(name, value)
        case {"Fn::Sub": str(text)}:
            pass
        case {"Fn::Sub": [str(text), dict(variables)]}:
            known |= {name: str(_text(each, account)) for name, each in variables.items()}
        case _:
            return value
    return re.sub(r"\$\{([^}]+)\}", lambda name: known.get(name[1], name[0]), text)


def _sends_events(properties: dict[str, Any]) -> bool:
    match properties:
        case {"NotificationConfiguration": {"EventBridgeConfiguration": dict(events)}}:
            return events.get("EventBridgeEnabled") not in (False, "false")
    return False
