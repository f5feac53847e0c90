"""A CloudFormation change set, from its making to its use or removal."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from botocore.exceptions import ClientError

from flowless.aws.account import Account
from flowless.aws.deploy.progress import pauses, without_secrets
from flowless.aws.deployed import describe_stack, foreign_stack
from flowless.language.problems import UserError

_PREFIX = "flowless-"
_NO_CHANGES = ("didn't contain changes", "No updates are to be performed")
OVERTAKEN = "another deploy changed the stack after this plan was made; run it again"


class ChangeSet:
    def __init__(self, account: Account, stack: str, is_new: bool, **arguments: Any) -> None:
        self._account = account
        self._client = account.client("cloudformation")
        self._is_new = is_new
        # Empty though a stack in review is, another tool may be about to fill it.
        in_review = is_new and describe_stack(account, stack)
        if in_review and not all(name.startswith(_PREFIX) for name in self._names(stack)):
            raise foreign_stack(stack)
        # As a token too, so that a call whose answer was lost can be repeated.
        self._name = f"{_PREFIX}{secrets.token_hex(8)}"
        made = self._client.create_change_set(
            StackName=stack,
            ChangeSetName=self._name,
            ClientToken=self._name,
            ChangeSetType="CREATE" if is_new else "UPDATE",
            Capabilities=["CAPABILITY_NAMED_IAM"],
            **arguments,
        )
        self.stack_id: str = made["StackId"]
        self._which = {"ChangeSetName": made["Id"], "StackName": stack}

    def read(self, hidden: Iterable[str]) -> list[dict[str, Any]] | None:
        """Its resource changes, once it is ready; None if there is nothing at all to do."""
        for _ in pauses():
            found = self._client.describe_change_set(**self._which)
            if found["Status"] not in ("CREATE_PENDING", "CREATE_IN_PROGRESS"):
                break
        if found["Status"] != "CREATE_COMPLETE":
            reason = found.get("StatusReason", found["Status"])
            if any(text in reason for text in _NO_CHANGES):
                return None
            reason = without_secrets(reason + self._validation_errors(), hidden)
            raise UserError(f"CloudFormation refused the change: {reason}")
        changes = found.get("Changes", [])
        while token := found.get("NextToken"):
            found = self._client.describe_change_set(NextToken=token, **self._which)
            changes += found.get("Changes", [])
        return [change["ResourceChange"] for change in changes]

    def check_current(self) -> None:
        """CloudFormation withdraws a change set when anything else updates its stack."""
        with self._unless_overtaken():
            if self._client.describe_change_set(**self._which)["ExecutionStatus"] != "AVAILABLE":
                raise UserError(OVERTAKEN)

    def execute(self) -> None:
        with self._unless_overtaken():
            self._client.execute_change_set(ClientRequestToken=self._name, **self._which)

    @contextmanager
    def _unless_overtaken(self) -> Iterator[None]:
        try:
            yield
        except (
            self._client.exceptions.InvalidChangeSetStatusException,
            self._client.exceptions.ChangeSetNotFoundException,
        ):
            raise UserError(OVERTAKEN) from None

    def discard(self) -> None:
        """Leaves nothing behind, if AWS lets it: a leftover harms no later deploy."""
        with suppress(ClientError):
            self._client.delete_change_set(**self._which)
            record = describe_stack(self._account, self.stack_id) if self._is_new else None
            if record and record["StackStatus"] == "REVIEW_IN_PROGRESS" and not self._names(self.stack_id):
                self._client.delete_stack(StackName=self.stack_id)
                # While it goes it has no template, and the next command would take it for a stranger's.
                for _ in pauses():
                    record = describe_stack(self._account, self.stack_id)
                    if not (record and record["StackStatus"] == "DELETE_IN_PROGRESS"):
                        break

    def _names(self, stack: str) -> list[str]:
        listed = self._account.pages("cloudformation", "list_change_sets", "Summaries", StackName=stack)
        return [found["ChangeSetName"] for found in listed if found.get("Status") != "DELETE_COMPLETE"]

    def _validation_errors(self) -> str:
        """Early validation, which finds a name that is taken, gives its details only here."""
        try:
            events = self._account.pages(
                "cloudformation", "describe_events", "OperationEvents", **self._which
            )
            return "".join(
                f"\n  {event.get('LogicalResourceId')}: {event['ValidationStatusReason']}"
                for event in events
                if event.get("ValidationStatusReason")
            )
        except ClientError:
            return "\n  (any details need the permission cloudformation:DescribeEvents)"
