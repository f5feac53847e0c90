from __future__ import annotations

import argparse

from flowless_cli import deploying


def configure(parser: argparse.ArgumentParser) -> None:
    deploying.add_target(parser)
    deploying.add_consent(parser)
    deploying.add_unset(parser)
    deploying.add_build(parser)


def run(args: argparse.Namespace) -> int:
    from flowless.aws.deploy.operations import deploy

    with deploying.release(args) as (service, request):
        deploying.print_stack(deploy(service, request), args.json)
    return 0
