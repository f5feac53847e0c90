"""What the commands that change a stack share."""

from __future__ import annotations

import argparse
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from flowless_cli import operating, options
from flowless_cli.output import print_json, say

if TYPE_CHECKING:
    from flowless.aws.deploy.operations import Request
    from flowless.aws.deployed import DeployedStack
    from flowless.compiler.service import Service


STACK_JSON = (
    "print `{stack, apiId, apiUrl, eventsTopicArn, functions, queues}`, with null for what the service lacks"
)
PLAN_JSON = "print `{stack, account, region, action, changes, env, losses, stranded, notes}`"


def add_target(parser: argparse.ArgumentParser, json_help: str) -> None:
    operating.add_stack(parser, json_help)
    parser.set_defaults(yes=False, delete_data=False, unset=[])


def add_consent(parser: argparse.ArgumentParser) -> None:
    operating.add_yes(parser)
    parser.add_argument(
        "--delete-data",
        action="store_true",
        help="go ahead even if that deletes data or strands waiting messages; --yes does not allow that",
    )


def add_unset(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--unset",
        action="append",
        default=[],
        metavar="NAME",
        help="drop the value that the stack has for this env variable; repeatable",
    )


def add_build(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--from",
        dest="build",
        type=Path,
        metavar="DIR",
        help="use what `flowless build` wrote there, in place of the flow files; the stage is then the "
        "build's by default",
    )
    parser.set_defaults(stage=None)


@contextmanager
def release(args: argparse.Namespace) -> Iterator[tuple[Service, Request]]:
    """The service to plan or deploy: that of the path, or of the build."""
    if args.build is None:
        args.stage = "dev" if args.stage is None else args.stage
        yield options.compiled(args, "build"), request(args)
        return
    from flowless.aws.build_folder import BuildFolder

    if args.path or args.config:
        args.usage_error("give PATH or --from, not both")
    folder = BuildFolder(args.build)
    args.stage = folder.stage if args.stage is None else args.stage

    def say_as_built(text: str) -> None:
        say(folder.as_built(text))

    with folder.sources() as path:
        service = options.compiled(args, "build", str(path), say_as_built)
        yield service, replace(request(args), built=folder.build_for, say=say_as_built)


def request(args: argparse.Namespace) -> Request:
    from flowless.aws.deploy.operations import Request

    confirm = (lambda question: None) if args.yes else operating.ask
    return Request(args.profile, args.region, say, confirm, args.delete_data, args.unset)


def print_stack(stack: DeployedStack, as_json: bool) -> None:
    if as_json:
        print_json(stack.summary())
        return
    print(f"{stack.name} is deployed")
    for url, flow in stack.urls:
        print(f"  {url}  {flow}")
    if target := stack.outputs.get("DomainTarget"):
        print(f"  the domain's DNS record must point to {target}")
