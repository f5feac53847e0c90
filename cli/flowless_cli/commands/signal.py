"""If no run waits for it yet, the signal is kept for one that will."""

from __future__ import annotations

import argparse

from flowless_cli import operating, options
from flowless_cli.output import print_json, say


def configure(parser: argparse.ArgumentParser) -> None:
    operating.add_stack(parser)
    parser.add_argument(
        "--signal", required=True, metavar="NAME", help="the signal's name, as the `wait-for` block has it"
    )
    parser.add_argument("--key", required=True, help="the key of the run that it is for")
    parser.add_argument(
        "--data", metavar="JSON", help="its value: JSON, @file, or - for stdin (default: null)"
    )


def run(args: argparse.Namespace) -> int:
    try:
        value = None if args.data is None else options.parse_json(options.text_argument(args.data))
    except argparse.ArgumentTypeError as error:
        args.usage_error(f"--data: {error}; text needs its quotes, as in --data '\"yes\"'")
    stack = operating.deployed(args)
    with stack.account.explained():
        id = operating.runs_of(stack).signal(args.signal, args.key, value)
    if args.json:
        print_json({"run": id, "kept": id is None})
    else:
        say(
            f"run {id} has the signal"
            if id
            else "no run waits for it, so the signal is kept for one that will"
        )
    return 0
