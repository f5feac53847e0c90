"""The lines of all flows are merged, oldest first. CloudWatch itself does the searching for `--id` and for
`--level warn` or `error`, so those stay quick on a busy service.
"""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING

from flowless.local.log_lines import field_text, printable
from flowless.runtime.logs import LEVELS
from flowless.runtime.values import dumps
from flowless_cli import operating
from flowless_cli.output import say

if TYPE_CHECKING:
    from flowless.aws.operate.log_search import Line

_UNSHOWN = {"level", "message", "timestamp", "service", "flow", "pid", "function_request_id", "xray_trace_id"}
_OF_A_RUN = ("attempt", "correlation_id", "event_id")


def configure(parser: argparse.ArgumentParser) -> None:
    operating.add_stack(
        parser,
        "print an object for each line, with `time`, `flow`, `level`, and `record` for a JSON line or "
        "`text` for any other",
    )
    add, when = parser.add_argument, operating.time_argument
    add("--flow", action="append", default=[], help="only this flow's lines; repeatable")
    add(
        "--id",
        "--correlation-id",
        default="",
        help="only lines with this correlation id, event id, pid or Lambda request id",
    )
    add("--level", choices=list(LEVELS), default="debug", help="only lines of this level or above")
    add(
        "--since",
        type=when,
        metavar="WHEN",
        help="an age such as 90m or 2d, or a time such as 2027-01-02T15:04 (default: 15m, or 24h with --id)",
    )
    end = parser.add_mutually_exclusive_group()
    end.add_argument("--until", type=when, metavar="WHEN", help="an age or a time (default: now)")
    end.add_argument(
        "-f",
        "--follow",
        action="store_true",
        help="go on printing new lines; one that reaches CloudWatch over a minute late is missed",
    )
    add(
        "--all",
        action="store_true",
        help="include Lambda's START, END and REPORT lines, and blocks' metrics; a timeout or a crash "
        "always shows",
    )


def run(args: argparse.Namespace) -> int:
    from flowless.aws.operate import log_search

    choice = log_search.Choice(args.flow, args.id, args.level, args.all)
    since = args.since or log_search.default_start(choice, args.until)
    if args.until and args.until < since:
        args.usage_error("--until is before --since")
    stack = operating.deployed(args)
    line = None
    with stack.account.explained():
        if args.follow:
            lines = log_search.follow(stack, choice, since)
        else:
            lines = log_search.read(stack, choice, since, args.until)
        for line in lines:
            print(_as_json(line) if args.json else printable(_as_text(line)), flush=args.follow)
    if line is None:
        say(f"no lines since {operating.moment(since)}; --since looks further back")
    return 0


def _as_json(line: Line) -> str:
    content = {"record": line.record} if line.record else {"text": line.text}
    return dumps({"time": line.time, "flow": line.flow, "level": line.level, **content})


def _as_text(line: Line) -> str:
    record, text, keys = line.record, line.text, []
    if line.is_run:
        text = f"run {record['outcome']} in {operating.milliseconds(record['Duration'])}"
        keys = [key for key in _OF_A_RUN if key in record]
    elif "message" in record:
        text = str(record["message"])
        keys = sorted(record.keys() - _UNSHOWN, key=lambda key: (key.endswith("_id"), key))
    fields = "".join(f"  {key}={field_text(record[key])}" for key in keys)
    return f"{operating.moment(line.time, 'milliseconds')} {line.level.upper():5} {line.flow}  {text}{fields}"
