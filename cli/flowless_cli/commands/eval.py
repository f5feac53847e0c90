from __future__ import annotations

import argparse

from flowless.local.evaluate import evaluate
from flowless_cli import options
from flowless_cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--expr", required=True, metavar="CEL", help="the expression")
    parser.add_argument(
        "--data",
        type=options.json_argument,
        metavar="JSON",
        help="the value of `body`: JSON, @file, or - for stdin",
    )
    parser.add_argument(
        "--vars",
        type=options.object_argument,
        default={},
        metavar="JSON",
        help="the value of `vars`: a JSON object or @file",
    )
    parser.add_argument(
        "--env",
        type=options.object_argument,
        default={},
        metavar="JSON",
        help="the value of `env`: a JSON object or @file",
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    print_json(evaluate(args.expr, args.data, args.vars, args.env))
    return 0
