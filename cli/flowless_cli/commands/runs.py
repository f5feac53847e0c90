"""A run is listed from its first wait or failure until it ends."""

from __future__ import annotations

import argparse
from typing import TYPE_CHECKING, Any

from flowless.language.problems import UserError
from flowless.local.log_lines import printable
from flowless_cli import operating
from flowless_cli.output import print_json, say

if TYPE_CHECKING:
    from flowless.aws.deployed import DeployedStack

Json = dict[str, Any]

_ACTIONS = {
    "list": "list the runs that wait or have failed",
    "show": "show a run's finished steps, and where it stands",
    "cancel": "stop a run, and compensate its finished steps",
    "retry": "redrive a failed run",
}


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        operating.add_stack(action)
        action.add_argument("--flow", help="only the runs of this flow")
        action.add_argument(
            "--id",
            required=name != "list",
            help="a run's event id or correlation id, or the key of its `wait-for`",
        )
        if name == "list":
            states = ("waiting", "running", "retrying", "compensating", "failed")
            action.add_argument("--state", choices=states, help="only those in this state")
        elif name == "cancel":
            operating.add_yes(action)
        elif name == "retry":
            action.add_argument(
                "--from-start",
                action="store_true",
                help="run the message as it arrived in its queue, and not from its last wait",
            )


def run(args: argparse.Namespace) -> int:
    from flowless.aws.waiting import stores_of
    from flowless.components.workflow.operating import describe, records_in

    stack = operating.deployed(args)
    if args.flow:
        stack.function_name(args.flow)
    with stack.account.explained():
        runs = operating.runs_of(stack)
        if args.action == "list":
            found = map(describe, runs.find(args.id) if args.id else records_in(stores_of(stack)))
            chosen = [
                it for it in found if args.flow in (None, it["flow"]) and args.state in (None, it["state"])
            ]
            _list(sorted(chosen, key=lambda it: (it["flow"], it["state"], it["until"] or 0, it["id"])), args)
            return 0
        record = runs.find_one(args.id, args.flow)
        described, outcome = describe(record), ""
        if not args.json:
            _show(described)
        if args.action == "cancel":
            if not args.yes and record["state"] != "failed":
                operating.ask("Cancel it, and compensate its finished steps?")
            runs.cancel(record)
            outcome = "cancelled" if record["state"] == "waiting" else "to be cancelled before its next step"
        elif args.action == "retry":
            outcome = _retry(stack, record, args.from_start)
    if args.json:
        print_json({"run": described, **({"outcome": outcome} if outcome else {})})
    elif outcome:
        say(f"run {record['id']} is {outcome}")
    return 0


def _retry(stack: DeployedStack, record: Json, from_start: bool) -> str:
    from flowless.aws.operate import dlq
    from flowless.aws.operate.dlq_choice import Choice

    if "message" in record and "error" not in record:
        raise UserError(f"run {record['id']} has not failed: it waits")
    # One that kept crashing is a dead letter too, but could not record that.
    report = dlq.redrive(stack, Choice([record["flow"]], [record["id"]]), from_start=from_start)
    if not report.letters:
        raise UserError(f"run {record['id']} is {record['state']}, and {'; '.join(report.failures)}")
    return "redriven"


def _list(runs: list[Json], args: argparse.Namespace) -> None:
    if args.json:
        print_json({"runs": runs})
        return
    rows = [
        (
            *(run[name] for name in ("id", "flow", "correlationID", "key", "state", "block")),
            run["until"] and operating.moment(run["until"]),
        )
        for run in runs
    ]
    operating.print_table(("RUN", "FLOW", "CORRELATION", "KEY", "STATE", "AT", "UNTIL"), rows)
    if not rows:
        say("no such run waits or has failed" if args.id or args.state else "no run waits or has failed")


def _show(run: Json) -> None:
    lines = {
        "run": f"{run['id']} of flow {run['flow']}",
        "correlation": run["correlationID"],
        "state": run["state"] + ", and to be cancelled" * run["cancelled"],
        "at": run["block"],
        "waits for": run["signal"] and f'signal {run["signal"]} with key "{run["key"]}"',
        "until": run["until"] and operating.moment(run["until"]),
        "error": run["error"],
    }
    for name, text in lines.items():
        if text:
            print(printable(f"{name:<12} {text}"))
    operating.print_table(("STEP", "FINISHED", "COMPENSATED"), [list(step.values()) for step in run["steps"]])
