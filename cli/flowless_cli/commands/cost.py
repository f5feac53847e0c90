"""It needs no AWS account. A run is one message from the flow's source, with all that follows from it in
that flow. For a file source it is one record, and for a queue with `batch` it is one full batch. The
estimate leaves out failures, retries, cold starts, storage, data transfer, X-Ray, secrets, the free
allowances and the later steps of a routing slip. It assumes that items are under 1 KB, that messages are
under 64 KB, that a cache misses, and that `dynamodb-write` writes one item. What other systems charge, such
as a model's tokens, shows as `?`.
"""

from __future__ import annotations

import argparse
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from flowless.local.log_lines import printable
from flowless_cli import options
from flowless_cli.operating import print_table
from flowless_cli.output import print_json

if TYPE_CHECKING:
    from flowless.aws.cost.estimate import Row
    from flowless.aws.cost.tally import Assumptions

_MOST = 1_000_000


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_service(parser)
    add, duration = parser.add_argument, options.duration_argument
    add("--flow", action="append", default=[], help="only this flow; repeatable")
    add(
        "--batch",
        type=_count,
        default=1,
        metavar="N",
        help="how many messages an invocation gets from a queue or a stream; a busy standard queue gives "
        "ten (default: 1)",
    )
    add(
        "--elements",
        type=_count,
        default=10,
        metavar="N",
        help="how many elements a list has, and likewise the pages of `paginate`, the messages of a group "
        "and the records of a file (default: 10)",
    )
    add(
        "--wait",
        type=duration,
        default=0.1,
        metavar="DURATION",
        help="how long a call to an API, a database or a model takes (default: 100ms)",
    )
    add(
        "--duration",
        type=duration,
        metavar="DURATION",
        help="the billed time of a run, if you have measured it; give it for a flow that computes for long",
    )
    add("--subscribed", action="store_true", help="assume that someone subscribes to the process events")
    options.add_json(parser, "print `{flows: [{flow, dollars, parts}], month: {dollars, parts}}`")


def _count(value: str) -> int:
    if not (value.isascii() and value.isdecimal() and len(value) < 9 and 1 <= int(value) <= _MOST):
        raise argparse.ArgumentTypeError(f"must be a whole number from 1 to {_MOST}")
    return int(value)


def run(args: argparse.Namespace) -> int:
    from flowless.aws.cost.estimate import each_month, million_runs, total
    from flowless.aws.cost.tally import Assumptions

    if args.wait < 0 or (args.duration or 0) < 0:
        args.usage_error("--wait and --duration cannot be negative")
    assumed = Assumptions(
        batch=args.batch,
        elements=args.elements,
        outside_ms=args.wait * 1000,
        duration_ms=None if args.duration is None else args.duration * 1000,
        subscribed=args.subscribed,
    )
    service = options.compiled(args, "inspect")
    flows = {name: million_runs(service.function(name), assumed) for name in args.flow or service.functions}
    month = each_month(service)
    if args.json:

        def as_json(rows: list[Row]) -> dict[str, Any]:
            return {"dollars": total(rows), "parts": list(map(asdict, rows))}

        by_flow = [{"flow": name, **as_json(rows)} for name, rows in flows.items()]
        print_json({"flows": by_flow, "month": as_json(month)})
        return 0
    for name, rows in flows.items():
        _print(f"{name}: ${total(rows):,.2f} a million runs", "PER RUN", rows)
    if month:
        _print(f"The service: ${total(month):,.2f} a month, however little it runs", "COUNT", month)
    print(_terms(assumed))
    if any(row.dollars is None for rows in flows.values() for row in rows):
        print("A part marked ? is not in the total, except for the time that the function waits for it.")
    return 0


def _print(title: str, quantity: str, rows: list[Row]) -> None:
    print(printable(title))
    cells = [
        [
            row.part,
            row.item,
            f"{row.quantity:,.0f}" if row.quantity >= 100 else f"{row.quantity:.3g}",
            "?" if row.dollars is None else f"{row.dollars:,.2f}",
        ]
        for row in rows
    ]
    print_table(["PART", "ITEM", quantity, "DOLLARS"], cells)
    print()


def _terms(assumed: Assumptions) -> str:
    time = f"{assumed.call_ms:g} ms an AWS call and --wait {assumed.outside_ms:g}ms an outside one"
    if assumed.duration_ms is not None:
        time = f"--duration {assumed.duration_ms:g}ms"
    return (
        "These are list prices in us-east-1, for small messages that succeed and take the dearest branch.\n"
        f"They assume --batch {assumed.batch}, --elements {assumed.elements}, {time},\n"
        f"and {'a' if assumed.subscribed else 'no'} subscriber to the process events."
    )
