from __future__ import annotations

import argparse

from flowless_cli import deploying
from flowless_cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    deploying.add_target(parser)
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
