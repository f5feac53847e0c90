"""Takes a stack to a template: the plan, the uploads, and the update."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, Self

from botocore.exceptions import BotoCoreError, ClientError

from flowless.aws.account import Account
from flowless.aws.bundle.bundler import Bundle
from flowless.aws.deploy import foundation, guards, interim, recovery
from flowless.aws.deploy.artifacts import Artifacts
from flowless.aws.deploy.buckets import delete_bucket, empty_bucket
from flowless.aws.deploy.change_set import OVERTAKEN, ChangeSet
from flowless.aws.deploy.env_values import EnvValues, current_values, given_in
from flowless.aws.deploy.labels import labels_of
from flowless.aws.deploy.plan import Plan, every_resource, explain, renamed_subscribers
from flowless.aws.deploy.progress import Progress, Say
from flowless.aws.deployed import DeployedStack
from flowless.aws.stack.functions import BUCKET_PARAMETER
from flowless.aws.stack.metadata import Template, description_of
from flowless.aws.stack.naming import artifact_prefix, stack_name
from flowless.aws.stack.outline import outline_in
from flowless.aws.waiting import stores_of
from flowless.compiler.edits.effects import Effects, effects_of
from flowless.compiler.edits.outline import Outline
from flowless.language.problems import UserError

_CLEANING_UP = "UPDATE_COMPLETE_CLEANUP_IN_PROGRESS"


@contextmanager
def interruptible(stack: str, command: str, say: Say) -> Iterator[None]:
    try:
        yield
    except (KeyboardInterrupt, BotoCoreError, ClientError):
        say(
            f"interrupted, but CloudFormation carries on with {stack}; `flowless {command}` waits for the end"
        )
        raise


class Release:
    """Entering it makes the plan. Leaving it before `execute` leaves the account as it was."""

    plan: Plan

    def __init__(
        self,
        account: Account,
        stack: DeployedStack | None,
        template: Template,
        values: EnvValues,
        say: Say,
        bundles: Mapping[str, Bundle] | None = None,
        outline: Outline | None = None,
    ) -> None:
        """`bundles` are by key. Any other code must be in the artifact bucket already.

        With the `outline` of the template's flows, the plan says what becomes of waiting messages.
        """
        self.account = account
        self._description = description_of(template)
        self.service: str = self._description["service"]
        self.stage: str = self._description["stage"]
        self._name = stack_name(self.service, self.stage)
        self._dead = stack if stack and stack.status == recovery.DEAD else None
        self._stack = None if self._dead else stack
        self._old = self._stack.template if self._stack else {}
        self._template = template
        self._values = values
        self._say = say
        self._bundles = bundles or {}
        self._outline = outline
        self._artifacts: Artifacts | None = None
        self._change_set: ChangeSet | None = None
        self._to_delete: list[str] = []
        self._changes_flows = False

    def __enter__(self) -> Self:
        try:
            self._make_plan()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        if self._change_set:
            self._change_set.discard()

    def losses(self) -> list[guards.Loss]:
        if not self._stack:
            return []
        in_use = guards.replaced_in_use(self._old, self._template, self._to_delete)
        offsets = guards.lost_by_sources(self._old, self._template)
        return guards.losses(self._stack, self._to_delete, in_use) + offsets

    def effects(self) -> Effects:
        if not (self._stack and self._outline):
            return Effects()
        return effects_of(outline_in(self._old), self._outline, stores_of(self._stack))

    def _check_not_overtaken(self) -> None:
        """Another deploy may have come between the reading of the stack and the making of the change set."""
        now, read = DeployedStack.look_for(self.account, self.service, self.stage), self._stack
        is_busy = now and now.status.endswith("_IN_PROGRESS")
        if is_busy or (now and (now.template, now.parameters)) != (read and (read.template, read.parameters)):
            raise UserError(OVERTAKEN)

    def prepare(self) -> None:
        """Everything short of changing the stack."""
        if self._dead:
            progress = Progress(self.account, self._dead.id, self._say)
            self.account.client("cloudformation").delete_stack(StackName=self._dead.id)
            if progress.wait() != "DELETE_COMPLETE":
                raise self._failure(progress)
        artifacts = self._artifacts or self._use_bucket(foundation.create(self.account, self._say))
        keys = {
            self._template["Resources"][function["logicalId"]]["Properties"]["Code"]["S3Key"]
            for function in (*self._description["flows"].values(), *self._description.get("keepers", ()))
        }
        missing = artifacts.missing(keys)
        if gone := missing - self._bundles.keys():
            raise UserError(
                f"s3://{artifacts.bucket}/{min(gone)} is gone; deploy that version's files instead"
            )
        if missing:
            size = sum(self._bundles[key].size for key in missing)
            self._say(f"uploading {len(missing)} of {len(keys)} bundles ({size / 1e6:.1f} MB)")
            artifacts.upload({key: self._bundles[key] for key in missing})
        if self._change_set is None:
            self._make_change_set(artifacts)

    def record_predecessor(self) -> None:
        assert self._artifacts
        if self._stack:
            self._artifacts.record_predecessor(self._template, self._old, given_in(self._stack))

    def execute_in_steps(self, what: str, delete_data: bool) -> None:
        """By way of the interim templates that its stores call for."""
        assert self._change_set
        stack, has_moved = self._stack, False
        for template, values in self._steps(delete_data):
            with Release(self.account, stack, template, values, self._say) as step:
                if not has_moved:
                    self._change_set.check_current()
                elif not delete_data and step.replaces_flows():
                    guards.refuse_to_strand(self.effects().stranded, what)
                has_moved |= step.pass_through(delete_data)
            stack = DeployedStack.find(self.account, self.service, self.stage)
        if not has_moved:
            self.execute(delete_data)
            return
        with Release(self.account, stack, self._template, self._values, self._say) as last:
            if not delete_data:
                guards.halt(last.plan.losses, what, self.stage)
                if last.replaces_flows():
                    guards.refuse_to_strand(self.effects().stranded, what)
            last.execute(delete_data)

    def replaces_flows(self) -> bool:
        return self._description.get("outline") != description_of(self._old).get("outline")

    def pass_through(self, delete_data: bool = False) -> bool:
        """For an interim template. False if the stack has reached it already."""
        if self.plan.action == "none":
            return False
        self.record_predecessor()
        self.execute(delete_data)
        return True

    def execute(self, delete_data: bool) -> None:
        assert self._change_set
        buckets: dict[str, str] = {}
        planned = {(change.kind, change.name) for change in self.plan.changes}
        labels = {
            name: label._replace(is_main=(label.kind, label.name) in planned and label.is_main)
            for name, label in labels_of(self._old, self._template).items()
        }
        progress = Progress(self.account, self._change_set.stack_id, self._say, labels, self._values.secrets)
        self._change_set.execute()
        self._change_set = None
        with interruptible(self._name, "plan", self._say):
            # A bucket keeps its objects until the update can no longer be rolled back.
            if progress.wait(or_until=_CLEANING_UP) in (_CLEANING_UP, "UPDATE_COMPLETE"):
                buckets = self._discarded_buckets(delete_data)
                for bucket in buckets.values():
                    empty_bucket(self.account, bucket)
            if progress.status == _CLEANING_UP:
                progress.wait()
            if progress.status not in ("CREATE_COMPLETE", "UPDATE_COMPLETE"):
                raise self._failure(progress)
        for name, bucket in buckets.items():
            delete_bucket(self.account, bucket)
            progress.failures.pop(name, None)
        if progress.failures:
            self._say(
                f"warning: the stack is up to date, but these could not be removed:{progress.explain()}"
            )

    def _discarded_buckets(self, delete_data: bool) -> dict[str, str]:
        """By logical id. One that has gained objects stays, since CloudFormation cannot delete it."""
        stack = self._stack
        if not (stack and (to_delete := guards.buckets_among(stack, self._to_delete))):
            return {}
        in_use = DeployedStack.find(self.account, self.service, self.stage).physical_ids
        return {
            name: bucket
            for name, bucket in to_delete.items()
            if (name not in self._template["Resources"] or in_use.get(name) != bucket)
            and (delete_data or not guards.losses(stack, [name]))
        }

    def _steps(self, delete_data: bool) -> Iterator[tuple[Template, EnvValues]]:
        old, new = self._old, self._template
        if not self._stack:
            if stores := interim.only_stores_of(new):
                yield stores, EnvValues()
            return
        # Otherwise nothing uses the new stores yet, and the last step might find nothing to change.
        grown = interim.with_stores_of(old, new, new["Resources"]) if self._changes_flows else None
        if first := interim.without_obstacles(grown or old, new) or grown:
            yield first, current_values(self._stack)
        if not delete_data and (cut_off := interim.with_stores_of(new, old, self._to_delete)):
            yield cut_off, self._values

    def _make_plan(self) -> None:
        account = self.account
        action = "update" if self._stack else "create"
        plan = self.plan = Plan(self._name, account.id, account.region, action, env=self._values.origins)
        bucket = foundation.find_bucket(account)
        artifacts = self._use_bucket(bucket) if bucket else None
        if self._stack and not artifacts:
            artifacts = self._use_bucket(foundation.create(account, self._say))
        if not artifacts:
            plan.notes.append(f"first, stack {foundation.NAME} is created, with the artifact bucket")
        if self._dead:
            plan.notes.append("first, the empty stack that the failed first deploy left is deleted")
        # Either must wait for the user's consent, and either way the whole stack is new.
        waits = self._dead or not artifacts
        changes = (
            self._make_change_set(artifacts)
            if artifacts and not waits
            else every_resource(self._template, "Add")
        )
        if changes is None:
            plan.action = "none"
            return
        plan.changes = explain(self._old, self._template, changes)
        resources = {**self._old.get("Resources", {}), **self._template["Resources"]}
        self._changes_flows = any(
            resources[change["LogicalResourceId"]]["Type"].startswith(("AWS::Lambda", "AWS::IAM"))
            for change in changes
        )
        if self._stack:
            self._to_delete = guards.deleted_by_update(self._stack, self._template, changes)
            plan.losses = self.losses()
            effects = self.effects()
            plan.stranded = effects.stranded
            plan.notes += effects.notes
            plan.notes += renamed_subscribers(self._old, self._template)
            if interim.without_outdated_mappings(self._old, self._template):
                plan.notes += dict.fromkeys(interim.outdated(self._old, self._template).values())
            if self._tags() != self._stack.tags:
                plan.notes.append("the stack's tags change")

    def _use_bucket(self, bucket: str) -> Artifacts:
        self._artifacts = Artifacts(self.account, bucket, artifact_prefix(self.service, self.stage))
        return self._artifacts

    def _make_change_set(self, artifacts: Artifacts) -> list[dict[str, Any]] | None:
        bucket = {"ParameterKey": BUCKET_PARAMETER, "ParameterValue": artifacts.bucket}
        try:
            self._change_set = ChangeSet(
                self.account,
                self._name,
                is_new=self._stack is None,
                Parameters=[bucket, *self._values.parameters],
                Tags=[{"Key": key, "Value": value} for key, value in sorted(self._tags().items())],
                **artifacts.template_argument(self._template),
            )
            changes = self._change_set.read(self._values.secrets)
        except ClientError:
            # CloudFormation refuses, or withdraws, a change set while another deploy updates its stack.
            self._check_not_overtaken()
            raise
        self._check_not_overtaken()
        return changes

    def _tags(self) -> dict[str, str]:
        """Those that somebody else put on the stack stay."""
        stack = self._stack
        others = {k: v for k, v in stack.tags.items() if k not in stack.description["tags"]} if stack else {}
        return {**others, **self._description["tags"], "flowless:stack": self._name}

    def _failure(self, progress: Progress) -> UserError:
        return recovery.failure(
            self._name, self.stage, progress.status, progress, interim.is_interim(self._old)
        )
