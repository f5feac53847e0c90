from __future__ import annotations

import argparse

from flowless_cli import options
from flowless_cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_service(parser)
    options.add_with(parser)
    parser.add_argument("--flow", required=True, help="the flow to run")
    parser.add_argument(
        "--data", type=options.json_argument, metavar="JSON", help="the body: JSON, @file or -"
    )
    parser.add_argument(
        "--vars", type=options.object_argument, default={}, metavar="JSON", help="the variables"
    )


def run(args: argparse.Namespace) -> int:
    from flowless.local.service import LocalService

    others = [options.compiled(args, "run", path) for path in args.alongside]
    with LocalService(options.compiled(args, "run"), others) as service:
        result = service.invoke(args.flow, args.data, args.vars)
    if result.status == "completed":
        print_json(result.message)
    return 1 if result.error else 0
