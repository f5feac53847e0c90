from __future__ import annotations

import argparse

from flowless_cli import deploying, options
from flowless_cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    deploying.add_target(parser)
    deploying.add_unset(parser)


def run(args: argparse.Namespace) -> int:
    from flowless.aws.deploy.operations import plan

    result = plan(options.compiled(args, "build"), deploying.request(args))
    if args.json:
        print_json(result.to_json())
    else:
        print(result)
    return 0
