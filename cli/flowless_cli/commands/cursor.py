"""A block is running, waiting, interrupted or idle. The cursor itself is never shown, since it may hold a
token. Reset it when an API no longer accepts it. A reset keeps the time of the last success, and a run that
is under way can then no longer save its cursor.
"""

from __future__ import annotations

import argparse

from flowless.language.problems import UserError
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
            action.add_argument("--key", help="reset only the cursor with this key")


def run(args: argparse.Namespace) -> int:
    from flowless.aws.stack.outline import outline_in
    from flowless.aws.waiting import stored_status, stores_of
    from flowless.components.paging.stored import reset_cursors

    stack, result = operating.deployed(args), {}
    flow = outline_in(stack.template).flows.get(args.flow)
    if args.flow and not (flow and any(block.type == "paginate" for block in flow.blocks)):
        stack.function_name(args.flow)
        raise UserError(f'stack {stack.name}: flow "{args.flow}" has no paginate block')
    with stack.account.explained():
        cursors = stored_status(stack, args.flow)["cursors"]
        if flow and args.action == "reset":
            # A renamed flow's cursors are stored under its first name.
            result["reset"] = reset_cursors(stores_of(stack), flow.origin, args.key)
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
