"""It changes no stack and uploads no bundle. In the plan, `+` adds, `~` changes in place, `!` replaces and
`-` removes. The plan leaves out each flow's rights to write its own log and to publish to the service's own
events topic.
"""

from __future__ import annotations

import argparse

from flowless_cli import deploying
from flowless_cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    deploying.add_target(parser, deploying.PLAN_JSON)
    deploying.add_unset(parser)
    deploying.add_build(parser)


def run(args: argparse.Namespace) -> int:
    from flowless.aws.deploy.operations import plan

    with deploying.release(args) as (service, request):
        result = plan(service, request)
    if args.json:
        print_json(result.to_json())
    else:
        print(result)
    return 0
