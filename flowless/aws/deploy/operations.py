"""`plan`, `deploy`, `rollback` and `destroy`."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace

from flowless.aws.account import Account
from flowless.aws.build import Build, build
from flowless.aws.deploy import foundation, guards, interim, recovery, transition
from flowless.aws.deploy.artifacts import Artifacts
from flowless.aws.deploy.buckets import empty_bucket
from flowless.aws.deploy.checks import check_account
from flowless.aws.deploy.env_values import add_revision, check_values, choose_values, current_values
from flowless.aws.deploy.labels import labels_of
from flowless.aws.deploy.outside_queues import check_outside_queues
from flowless.aws.deploy.plan import Plan, every_resource, explain
from flowless.aws.deploy.progress import Progress, Say
from flowless.aws.deploy.release import Release, interruptible
from flowless.aws.deploy.secrets import missing_secrets
from flowless.aws.deployed import DeployedStack
from flowless.aws.stack.naming import artifact_prefix, stack_name
from flowless.aws.stack.outline import outline_in, with_history_of
from flowless.aws.stack.template import render
from flowless.compiler.edits.keys import inherit
from flowless.compiler.service import Service
from flowless.language.loader import ServiceFiles
from flowless.language.problems import UserError, did_you_mean


@dataclass
class Request:
    profile: str | None
    region: str | None
    say: Say
    confirm: Callable[[str], None]
    """Asks the user, and raises UserError unless the answer is yes."""
    delete_data: bool = False
    unset: Collection[str] = ()
    built: Callable[[Service, Say], Build] | None = None
    """Gives zips that exist already, in place of new ones."""


def plan(service: Service, request: Request) -> Plan:
    with _release(service, request, repair=False) as release:
        return release.plan


def deploy(service: Service, request: Request) -> DeployedStack:
    with _release(service, request, repair=True) as release:
        return _carry_out(release, request, "deploy")


def rollback(files: ServiceFiles, request: Request) -> DeployedStack:
    account = Account.for_stage(files, request.profile, request.region)
    with account.explained():
        stack = recovery.changeable_stack(account, files.name, files.stage, request.say, request.confirm)
        stack = stack or DeployedStack.find(account, files.name, files.stage)
        artifacts = _artifacts(account, files)
        earlier = artifacts and artifacts.predecessor(stack.template)
        if not earlier:
            raise UserError(
                f"{stack.name} has no earlier deploy of other code or resources to return to. "
                "To undo a change of an env value, deploy with the old one"
            )
        template = transition.after(stack, with_history_of(stack.template, earlier["template"]))
        values = choose_values(template, files, stack, request.unset, earlier["givenEnv"])
        add_revision(values, template, account)
        with Release(account, stack, template, values, request.say, outline=outline_in(template)) as release:
            return _carry_out(release, request, "rollback")


def destroy(files: ServiceFiles, request: Request) -> Plan:
    """Gives what was deleted."""
    account = Account.for_stage(files, request.profile, request.region)
    with account.explained():
        name = stack_name(files.name, files.stage)
        stack = recovery.idle_stack(account, files.name, files.stage, request.say)
        result = Plan(name, account.id, account.region, "delete" if stack else "none")
        if stack:
            _delete(stack, result, request)
        if artifacts := _artifacts(account, files):
            artifacts.delete_all()
        return result


@contextmanager
def _release(service: Service, request: Request, repair: bool) -> Iterator[Release]:
    files = service.files
    given = {name: v.given for name, v in files.env.variables.items() if v.given is not None}
    # Mistakes are reported before any call to AWS, and the bundles must wait for the stack's keys.
    check_values(render(service), given)
    account = Account.for_stage(files, request.profile, request.region)
    with account.explained():
        check_account(service, account, request.say)
        check_outside_queues(service, account, request.say)
        confirm = request.confirm if repair else None
        stack = recovery.changeable_stack(account, files.name, files.stage, request.say, confirm)
        live = stack if stack and stack.status != recovery.DEAD else None
        outline = inherit(service, outline_in(live.template) if live else None)
        built = (request.built or build)(service, request.say)
        built.template = transition.after(live, built.template) if live else built.template
        values = choose_values(built.template, files, live, request.unset)
        add_revision(values, built.template, account)
        values.origins = {**_stack_origins(service), **values.origins}
        bundles = {built.keys[flow]: bundle for flow, bundle in built.bundles.items()}
        with Release(account, stack, built.template, values, request.say, bundles, outline) as release:
            release.plan.notes += missing_secrets(service, account)
            if not live and files.stages and files.stage not in (*files.stages, "dev"):
                text = f'stage "{files.stage}" is new, and has none of the settings under aws.stages'
                release.plan.notes.append(f"warning: {text}{did_you_mean(files.stage, files.stages)}")
            yield release


def _stack_origins(service: Service) -> Mapping[str, str]:
    """Of the variables that no parameter carries."""
    env = service.files.env
    origins = {name: f"{env.variables[name].origin}, at build time" for name in env.in_use}
    for function in service.functions.values():
        for name, entry in function.config["env"].items():
            if "from" in entry:
                origins[name] = f"{entry['from']}, at run time"
            elif name in function.aws.deployed_env:
                origins[name] = "aws.deployedEnv"
    return origins


def _show(plan: Plan, request: Request) -> None:
    """Leaves out what the refusal that follows will list."""
    if not request.delete_data:
        plan = replace(plan, stranded=[]) if plan.stranded else replace(plan, losses=[])
    request.say(str(plan))


def _carry_out(release: Release, request: Request, what: str) -> DeployedStack:
    _show(release.plan, request)
    if release.plan.action != "none":
        if not request.delete_data:
            guards.refuse_to_strand(release.plan.stranded, what)
            guards.refuse(release.plan.losses, what)
        request.confirm(f"Go ahead with this {what}?")
        release.prepare()
        if not request.delete_data:
            # Messages may have come in since the plan.
            guards.refuse_to_strand(release.effects().stranded, what)
            guards.refuse(release.losses(), what)
        if what != "rollback":
            release.record_predecessor()
        release.execute_in_steps(what, request.delete_data)
    return DeployedStack.find(release.account, release.service, release.stage)


def _delete(stack: DeployedStack, plan: Plan, request: Request) -> None:
    account = stack.account
    if stack.record.get("EnableTerminationProtection"):
        raise UserError(
            f"stack {stack.name} has termination protection; turn that off in CloudFormation first"
        )
    to_delete = [] if stack.status == recovery.DEAD else guards.deleted_with_stack(stack.template)
    removed = [c for c in every_resource(stack.template, "Remove") if c["LogicalResourceId"] in to_delete]
    plan.changes = explain(stack.template, {}, removed)
    plan.losses = guards.losses(stack, to_delete)
    _show(plan, request)
    if not request.delete_data:
        guards.refuse(plan.losses, "destroy")
    request.confirm(f"Delete {stack.name}, with its logs?")
    if not request.delete_data:
        guards.refuse(guards.losses(stack, to_delete), "destroy")
        closed = interim.without_entrances(stack.template)
        if closed and to_delete and stack.status.endswith("_COMPLETE"):
            request.say("stopping the flows")
            with Release(account, stack, closed, current_values(stack), request.say) as release:
                release.pass_through()
            guards.halt(guards.losses(stack, to_delete), "destroy", stack.description["stage"])

    for bucket in guards.buckets_among(stack, to_delete).values():
        empty_bucket(account, bucket)
    progress = Progress(account, stack.id, request.say, labels_of(stack.template))
    account.client("cloudformation").delete_stack(StackName=stack.id)
    with interruptible(stack.name, "destroy", request.say):
        status = progress.wait()
    if status != "DELETE_COMPLETE":
        raise recovery.failure(stack.name, stack.description["stage"], status, progress)


def _artifacts(account: Account, files: ServiceFiles) -> Artifacts | None:
    bucket = foundation.find_bucket(account)
    return Artifacts(account, bucket, artifact_prefix(files.name, files.stage)) if bucket else None
