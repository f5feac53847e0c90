from __future__ import annotations

import argparse

from flowless_cli import operating
from flowless_cli.output import print_json, say

_ACTIONS = {
    "list": "show where each paginate block stands",
    "reset": "make a flow's next run start at its first page",
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        operating.add_stack(action)
        action.add_argument("--flow", required=name == "reset", help="the flow that pages")
        if name == "reset":
            action.add_argument("--key", help="only the cursor with this key")


def run(args: argparse.Namespace) -> int:
    from flowless.aws.operate.cursors import cursors_of, reset_cursors

    stack = operating.deployed(args)
    with stack.account.explained():
        cursors = cursors_of(stack, args.flow)
        result = {"reset": reset_cursors(stack, args.flow, args.key)} if args.action == "reset" else {}
    if args.json:
        print_json({"cursors": cursors, **result})
        return 0
    operating.print_cursors(cursors)
    if result:
        say(
            f"{result['reset']} reset; the table shows where they stood"
            if result["reset"]
            else "nothing to reset"
        )
    elif not cursors:
        say("no flow has paged yet")
    return 0
