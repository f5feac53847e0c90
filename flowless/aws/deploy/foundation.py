"""The stack that each account and region has once, for the artifact bucket."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

from flowless.aws.account import Account
from flowless.aws.deploy.progress import Progress, Say
from flowless.aws.deployed import describe_stack, outputs_of
from flowless.language.problems import UserError
from flowless.package_data import data_path

NAME = "flowless-foundation"
_MARK = {"Key": "flowless:foundation", "Value": "1"}


def find_bucket(account: Account) -> str | None:
    record = _own_stack(account)
    return (
        outputs_of(record).get("ArtifactBucket") if record and "DELETE" not in record["StackStatus"] else None
    )


def create(account: Account, say: Say) -> str:
    """Gives the bucket's name."""
    client = account.client("cloudformation")
    record = _own_stack(account)
    if record and record["StackStatus"] == "ROLLBACK_COMPLETE":
        progress = Progress(account, record["StackId"], say)
        client.delete_stack(StackName=record["StackId"])
        progress.wait()
    say(f"creating stack {NAME}, for this account's artifact bucket in {account.region}")
    # Another deploy may be making it too.
    with suppress(client.exceptions.AlreadyExistsException):
        client.create_stack(StackName=NAME, TemplateBody=data_path("template.yaml").read_text(), Tags=[_MARK])
    progress = Progress(account, NAME, say)
    status = progress.join()
    if bucket := find_bucket(account):
        return bucket
    progress.review()
    raise UserError(f"stack {NAME} ended as {status}:{progress.explain()}")


def _own_stack(account: Account) -> dict[str, Any] | None:
    record = describe_stack(account, NAME)
    if (
        record
        and _MARK not in record.get("Tags", ())
        and "FlowlessFoundationVersion" not in outputs_of(record)
    ):
        raise UserError(
            f"stack {NAME} was not created by flowless, which needs that name for its artifact bucket"
        )
    return record
