"""Brings a stack that is busy or stuck to a state from which it can change, or names the next step."""

from __future__ import annotations

from collections.abc import Callable

from flowless.aws.account import Account
from flowless.aws.deploy.progress import Progress, Say
from flowless.aws.deployed import DeployedStack
from flowless.language.problems import UserError

DEAD = "ROLLBACK_COMPLETE"
"""A first create failed. The stack has no resources and can only be deleted."""
STUCK = "UPDATE_ROLLBACK_FAILED"
_ROLLED_BACK = "UPDATE_ROLLBACK_COMPLETE"


def idle_stack(account: Account, service: str, stage: str, say: Say) -> DeployedStack | None:
    """The stack, once whatever is under way has ended."""
    stack = DeployedStack.look_for(account, service, stage)
    while stack and stack.status.endswith("_IN_PROGRESS"):
        say(f"{stack.name} is {stack.status}, from an earlier command; waiting for that to end")
        Progress(account, stack.id, say).join()
        stack = DeployedStack.look_for(account, service, stage)
    return stack


def changeable_stack(
    account: Account, service: str, stage: str, say: Say, confirm: Callable[[str], None] | None
) -> DeployedStack | None:
    """Without `confirm`, nothing is repaired."""
    stack = idle_stack(account, service, stage, say)
    if stack and stack.status == STUCK and confirm:
        confirm(f"The last rollback of {stack.name} failed. Try to finish it?")
        progress = Progress(account, stack.id, say)
        account.client("cloudformation").continue_update_rollback(StackName=stack.id)
        progress.wait()
        stack = DeployedStack.find(account, service, stage)
    if stack and stack.status.endswith("_FAILED"):
        progress = Progress(account, stack.id, say)
        progress.review()
        raise failure(stack.name, stage, stack.status, progress)
    return stack


def failure(
    name: str, stage: str, status: str, progress: Progress, is_between_steps: bool = False
) -> UserError:
    if status == _ROLLED_BACK and is_between_steps:
        advice = "The steps before this one stand. Put that right and deploy again, which does what is left."
    else:
        advice = _next_step(name, stage, status, progress)
    return UserError(f"stack {name} is {status}:{progress.explain()}\n{advice}")


def _next_step(name: str, stage: str, status: str, progress: Progress) -> str:
    aws = f"aws cloudformation {{}} --stack-name {name} --region {progress.account.region}"
    if status == DEAD:
        return "Put that right and deploy again, which replaces the failed stack."
    if status == _ROLLED_BACK:
        return "The previous version is serving again. Put that right and deploy again."
    if status == STUCK:
        skipped = " ".join(progress.unrestored) or "LOGICAL_ID"
        return (
            "Put that right and deploy again, which finishes the rollback first. If it cannot be put right:\n"
            f"  {aws.format('continue-update-rollback')} --resources-to-skip {skipped}"
        )
    if status == "UPDATE_FAILED":
        return f"That update was not rolled back. Do so, then deploy again:\n  {aws.format('rollback-stack')}"
    return f"Put that right, then run `flowless destroy --stage {stage}` to remove what is left."
