"""What the commands that use a deployed service share."""

from __future__ import annotations

import argparse
import os
import re
import sys
import time
from collections.abc import Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any

from flowless.language.problems import UserError
from flowless.local.log_lines import printable
from flowless.runtime.scalars import parse_duration
from flowless_cli import options

if TYPE_CHECKING:
    from flowless.aws.deployed import DeployedStack
    from flowless.components.workflow.operating import Runs
    from flowless.language.loader import ServiceFiles


def add_stack(parser: argparse.ArgumentParser, json_help: str = options.JSON_HELP) -> None:
    options.add_service(parser)
    options.add_aws(parser)
    options.add_json(parser, json_help)


def add_yes(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--yes",
        "-y",
        action="store_true",
        help="do not ask for confirmation; without it and without a terminal, nothing is changed",
    )


def ask(question: str) -> None:
    if not (sys.stdin and sys.stdin.isatty()):
        raise UserError("there is no terminal to confirm on, so nothing was changed; add --yes to go ahead")
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip().lower() not in ("y", "yes"):
        raise UserError("not confirmed, so nothing was changed")


def service_files(args: argparse.Namespace) -> ServiceFiles:
    from flowless.aws.deployed import identify

    if "id" in args and not args.id and args.path and not os.path.exists(args.path):
        raise UserError(f"{args.path}: no such file or folder; an id is given as --id {args.path}")
    return identify(options.service_path(args), args.stage)


def deployed(args: argparse.Namespace) -> DeployedStack:
    from flowless.aws.account import Account
    from flowless.aws.deployed import DeployedStack

    files = service_files(args)
    return DeployedStack.find(Account.for_stage(files, args.profile, args.region), files.name, files.stage)


def runs_of(stack: DeployedStack) -> Runs:
    from flowless.aws.stack.outline import outline_in
    from flowless.aws.waiting import stores_of
    from flowless.components.workflow.operating import Runs

    return Runs(stores_of(stack), outline_in(stack.template))


def time_argument(value: str) -> float:
    """Epoch seconds, from an age such as `90m` or `2d`, or a time, which is local if it has no offset."""
    try:
        if days := re.fullmatch(r"(\d{1,5})d", value):
            return time.time() - int(days[1]) * 86400
        if re.match(r"\d{4}-", value):
            return datetime.fromisoformat(value).timestamp()
        return time.time() - parse_duration(value)
    except (ValueError, OverflowError):
        raise argparse.ArgumentTypeError(
            "must be an age, such as 15m, 3h or 2d, or a time, such as 2027-01-02T15:04"
        ) from None


def moment(seconds: float | None, precision: str = "seconds") -> str:
    return datetime.fromtimestamp(seconds).isoformat(" ", precision) if seconds else "never"


def milliseconds(count: float) -> str:
    return (
        f"{count / 1000:,.1f} s" if count >= 1000 else f"{count:.3g} ms" if count < 100 else f"{count:.0f} ms"
    )


def print_table(heads: Sequence[str], rows: Sequence[Sequence[Any]]) -> None:
    if not rows:
        return
    cells = [[printable("-" if cell is None else str(cell)) for cell in row] for row in (heads, *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    print()
    for row in cells:
        print("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip())


def print_cursors(cursors: Sequence[dict[str, Any]]) -> None:
    rows = [
        (
            *(cursor[key] for key in ("flow", "block", "key", "state", "pages")),
            moment(cursor["lastSuccess"]),
        )
        for cursor in cursors
    ]
    print_table(("PAGING", "BLOCK", "KEY", "STATE", "PAGES", "LAST SUCCESS"), rows)
