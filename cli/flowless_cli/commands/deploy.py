"""It shows the plan, asks, and carries it out. Only the functions whose bundles have changed are uploaded.
A deploy with nothing to change succeeds without asking.
"""

from __future__ import annotations

import argparse

from flowless_cli import deploying


def configure(parser: argparse.ArgumentParser) -> None:
    deploying.add_target(parser, deploying.STACK_JSON)
    deploying.add_consent(parser)
    deploying.add_unset(parser)
    deploying.add_build(parser)


def run(args: argparse.Namespace) -> int:
    from flowless.aws.deploy.operations import deploy

    with deploying.release(args) as (service, request):
        deploying.print_stack(deploy(service, request), args.json)
    return 0
