"""It reads the line that each run logs. It also reads the services that are named under `queues:`, and
names on stderr any that it cannot read. `--live` listens through a temporary queue, whose name starts with
`flowless-trace-`, and removes it at the end. If the command is killed, a later `--live` removes it, once
five minutes have passed.
"""

from __future__ import annotations

import argparse

from flowless.aws.operate.run_trees import TracedRun, as_json, tree_of
from flowless.language.problems import UserError
from flowless.local.log_lines import printable
from flowless.runtime.values import dumps
from flowless_cli import operating, options
from flowless_cli.output import print_json, say

_DEEPEST_INDENT = 12


def configure(parser: argparse.ArgumentParser) -> None:
    operating.add_stack(
        parser,
        "print `{requests: [{runs}], notices}`, with each run's `depth`; with --live, print one "
        "request a line",
    )
    add = parser.add_argument
    add(
        "--id",
        "--correlation-id",
        default="",
        help="a correlation id, or the event id, pid or Lambda request id of any of the runs (default: the "
        "latest run)",
    )
    source = parser.add_mutually_exclusive_group()
    source.add_argument(
        "--since",
        type=operating.time_argument,
        default="24h",
        metavar="WHEN",
        help="how far back to read the logs: an age or a time (default: 24h)",
    )
    source.add_argument(
        "--live",
        "-f",
        "--follow",
        action="store_true",
        help="show requests as they happen, from ten seconds after the start; it reads the process events, "
        "so it shows no error texts or dead letters",
    )
    add(
        "--for",
        dest="seconds",
        type=options.duration_argument,
        metavar="DURATION",
        help="end --live after listening for this long",
    )
    add(
        "--peer-profile",
        action="append",
        default=[],
        metavar="PROFILE",
        help="an AWS profile with which to read services in another account; repeatable",
    )


def run(args: argparse.Namespace) -> int:
    from flowless.aws.operate.peers import with_peers
    from flowless.aws.operate.trace_live import watch
    from flowless.aws.operate.trace_logs import LogTracer

    if args.seconds is not None and not (args.live and args.seconds > 0):
        args.usage_error("--for needs --live, and a duration above zero")
    notices: list[str] = []

    def notice(text: str) -> None:
        notices.append(text)
        say(printable(text))

    stack = operating.deployed(args)
    stacks = with_peers(stack, args.profile, args.peer_profile, notice)
    if args.live:
        watch(stacks, args.id, args.seconds, _print_json_line if args.json else _print_tree, notice)
        return 0
    tracer = LogTracer(stacks, args.since, notice)
    with stack.account.explained():
        requests = tracer.requests(args.id) if args.id else tracer.latest()
    if not requests:
        which = f' with the id "{printable(args.id)}"' if args.id else ""
        raise UserError(
            f"no run{which} is in the logs since {operating.moment(args.since)}. Lines take some seconds to "
            "arrive, --since looks further back, and a flow with `aws.metrics: off` logs no runs"
        )
    if args.json:
        print_json({"requests": list(map(_as_json, requests)), "notices": notices})
    else:
        for request in requests:
            _print_tree(request)
    return 0


def _as_json(request: list[TracedRun]) -> dict[str, object]:
    return {"runs": [as_json(depth, run) for depth, run in tree_of(request)]}


def _print_json_line(request: list[TracedRun]) -> None:
    print(dumps(_as_json(request)), flush=True)


def _print_tree(request: list[TracedRun]) -> None:
    first, several = request[0], len({run.service for run in request}) > 1
    correlation = f"  correlation {first.correlation_id}" if first.correlation_id else ""
    lines = [f"{operating.moment(first.started, 'milliseconds')}  event {first.event_id}{correlation}"]
    tree = list(tree_of(request))
    youngest = {run.parent_pid: run.pid for _, run in tree}
    rails: list[str] = []
    for depth, run in tree:
        del rails[max(min(depth, _DEEPEST_INDENT) - 1, 0) :]
        is_last = youngest[run.parent_pid] == run.pid
        branch = "".join(rails) + ("└─ " if is_last else "├─ ") if depth else ""
        if depth:
            rails.append("   " if is_last else "│  ")
        name = f"{run.service}/{run.flow}" if several and run.service else run.flow
        facts = [
            branch + name,
            "(no record of this run)" if run.outcome == "unknown" else run.outcome or "running",
            run.duration_ms is not None and operating.milliseconds(run.duration_ms),
            run.started > first.started
            and f"at +{operating.milliseconds((run.started - first.started) * 1000)}",
            run.parent_node and f"sent by {run.parent_node}",
            (run.attempt or 1) > 1 and f"attempt {run.attempt}",
            run.is_dead_lettered and "dead-lettered",
        ]
        lines.append("  ".join(fact for fact in facts if fact))
        if run.error:
            lines.append(f"{''.join(rails)}  {run.error}")
    print("\n".join(map(printable, lines)), end="\n\n", flush=True)
