"""It also shows schedules, waiting runs, the open groups of each `aggregate`, paging cursors and raised
alarms, and says if the last deploy is unfinished. The counts of messages are SQS's, so they are
approximate, and a message that waits for its retry counts as in flight. A queue given by its `arn` shows
only its dead letters. The exit status is 0 whenever the stack could be read.
"""

from __future__ import annotations

import argparse
from typing import Any

from flowless.language.problems import counted
from flowless_cli import operating
from flowless_cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    operating.add_stack(parser)


def run(args: argparse.Namespace) -> int:
    from flowless.aws.operate.status import status_of

    stack = operating.deployed(args)
    with stack.account.explained():
        status = status_of(stack)
    if args.json:
        print_json(status)
    else:
        _print(status, args.stage)
    return 0


def _print(status: dict[str, Any], stage: str) -> None:
    def table(name: str, **heads: str) -> None:
        operating.print_table(list(heads.values()), [[row[key] for key in heads] for row in status[name]])

    print(f"{status['stack']} in {status['region']}: {status['status']}")
    print(f"last deploy {operating.moment(status['lastDeploy'])}")
    if status["unfinished"]:
        print(f"the last change is unfinished: run it again, or `flowless rollback --stage {stage}`")
    if status["apiUrl"]:
        print(status["apiUrl"])
    table("routes", method="ROUTE", path="PATH", flow="FLOW")
    depths = {"waiting": "WAITING", "inFlight": "IN FLIGHT", "delayed": "DELAYED"}
    table("queues", subject="QUEUE", flow="FLOW", **depths, deadLetters="DEAD LETTERS")
    table("schedules", flow="SCHEDULE", expression="WHEN", timezone="ZONE", deadLetters="DEAD LETTERS")
    if "runs" in status:
        states = {state: state.upper() for state in ("waiting", "retrying", "compensating", "failed")}
        table("runs", flow="RUNS", **states)
    _print_groups(status["groups"])
    operating.print_cursors(status["cursors"])
    alarms = status["alarms"]
    raised = [(it["kind"], it["of"], it["state"]) for it in alarms if it["state"] in ("ALARM", "MISSING")]
    operating.print_table(("ALARM", "ON", "STATE"), raised)
    if alarms and not raised:
        print(f"\nnone of {len(alarms)} alarms is raised")
    if dead := sum(row["deadLetters"] or 0 for row in status["queues"] + status["schedules"]):
        print(f"\n{counted(dead, 'dead letter')}: see `flowless dlq list --stage {stage}`")


def _print_groups(blocks: list[dict[str, Any]]) -> None:
    rows = [
        (
            it["flow"],
            it["block"] + (" (removed)" if it["removed"] else ""),
            *(f"{it[key]}{'+' if it['hasMore'] else ''}" for key in ("groups", "messages")),
            operating.moment(it["oldest"]),
        )
        for it in blocks
    ]
    operating.print_table(("AGGREGATING", "BLOCK", "OPEN GROUPS", "MESSAGES", "OLDEST"), rows)
