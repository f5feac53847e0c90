"""With no option to choose some, an action takes all the dead letters, up to 100,000 from each queue. They
are hidden from other readers while the command runs. If it is killed, they come back after a few minutes.
Times are in UTC. The exit status is 1 if a dead letter could not be sent or deleted.
"""

from __future__ import annotations

import argparse
from contextlib import suppress
from typing import TYPE_CHECKING

from flowless.language.problems import counted
from flowless.local.log_lines import printable
from flowless_cli import operating
from flowless_cli.output import print_json, say

if TYPE_CHECKING:
    from flowless.runtime.queues.redrive import DeadLetter

_ACTIONS = {
    "list": "show dead letters, oldest first, and leave them where they are",
    "redrive": "send dead letters back to their queues",
    "discard": "delete dead letters for good",
}
_RESULTS = {
    "list": ("deadLetters", "found"),
    "redrive": ("redriven", "sent again"),
    "discard": ("discarded", "deleted"),
}
"""The key in JSON, and the words in text."""


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(dest="action", metavar="ACTION", required=True)
    for name, summary in _ACTIONS.items():
        action = actions.add_parser(name, help=summary, description=f"{summary.capitalize()}.")
        operating.add_stack(action)
        action.add_argument(
            "--subject", action="append", default=[], help="only those of this subject or flow; repeatable"
        )
        action.add_argument(
            "--id", action="append", default=[], help="only the one with this id or event id; repeatable"
        )
        action.add_argument(
            "--filter",
            default="",
            metavar="CEL",
            help="only those for which this is true; it sees `body`, `vars`, `eventID`, `correlationID`, "
            "`error` (with `message`, `block`, `kind` and `status`), `attempts`, `time`, `subject` and "
            "`flow`",
        )
        action.add_argument("--limit", type=_count, metavar="N", help="only the oldest N")
        if name == "redrive":
            action.add_argument("--rate", type=_rate, metavar="N", help="send at most N a second")
            action.add_argument(
                "--overtake",
                action="store_true",
                help="in a held FIFO group, let these go ahead of earlier dead letters",
            )
            action.add_argument(
                "--from-start",
                action="store_true",
                help="run each message as it arrived in its queue, and not from its last wait",
            )
        if name == "discard":
            operating.add_yes(action)
        if name != "list":
            action.add_argument(
                "--dry-run", action="store_true", help="show which dead letters are meant, and change nothing"
            )


def _rate(text: str) -> float:
    with suppress(ValueError):
        if float(text) > 0:
            return float(text)
    raise argparse.ArgumentTypeError("must be a number above zero")


def _count(text: str) -> int:
    if text.isdecimal() and int(text) > 0:
        return int(text)
    raise argparse.ArgumentTypeError("must be a whole number above zero")


def run(args: argparse.Namespace) -> int:
    from flowless.aws.operate import dlq
    from flowless.aws.operate.dlq_choice import Choice
    from flowless.compiler.env_config import redactor_of

    choice = Choice(args.subject, args.id, args.filter, args.limit)
    action = "list" if getattr(args, "dry_run", False) else args.action
    stack = operating.deployed(args)
    with stack.account.explained():
        if action == "redrive":
            report = dlq.redrive(stack, choice, args.rate, args.overtake, args.from_start)
        elif action == "discard":
            report = dlq.discard(stack, choice, (lambda letters: None) if args.yes else _confirm)
        else:
            report = dlq.list_dead_letters(stack, choice)
    if args.json:
        redact = redactor_of(operating.service_files(args).env)
        letters = [letter.to_dict(redact) for letter in report.letters]
        print_json({"ok": not report.failures, _RESULTS[action][0]: letters, "failures": report.failures})
    else:
        for letter in report.letters:
            print(_describe(letter))
        verb = f"{'' if action == args.action else 'would be '}{_RESULTS[args.action][1]}"
        hint = "; --json shows the bodies" if report.letters and action == "list" else ""
        say(f"{counted(len(report.letters), 'dead letter')} {verb}{hint}")
    for line in report.notices + [f"error: {failure}" for failure in report.failures]:
        say(printable(line))
    return 1 if report.failures else 0


def _confirm(letters: list[DeadLetter]) -> None:
    say("\n".join(map(_describe, letters)))
    operating.ask(f"Delete {counted(len(letters), 'dead letter')} for good?")


def _describe(dead_letter: DeadLetter) -> str:
    letter = dead_letter.to_dict()
    facts = [f"{name} {letter[name]}" for name in ("block", "status", "attempts") if letter[name]]
    lines = [
        "  ".join([letter["time"], letter["subject"], letter["eventID"], *facts]),
        f"    {letter['error']}",
    ]
    return "\n".join(map(printable, lines))
