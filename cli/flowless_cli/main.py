"""Picks the command and turns its errors into text. Only the chosen command's module is imported."""

from __future__ import annotations

import argparse
import atexit
import gc
import io
import os
import sys
from collections.abc import Collection, Sequence
from importlib import import_module
from typing import NoReturn

from flowless import __version__

COMMANDS = {
    "init": "start a service from a template",
    "validate": "report every mistake in the flow files",
    "eval": "evaluate a CEL expression",
    "invoke": "run one flow, and those that it dispatches to",
    "test": "run the *_test.yaml suites",
    "dev": "serve the flows on this machine, with the inspector",
    "graph": "print the flows' graphs as Mermaid or JSON",
    "schema": "print the JSON Schema of flow files, for editors",
    "openapi": "print the OpenAPI document of the service's routes",
    "cost": "estimate what a million runs of each flow cost on AWS",
    "build": "write the Lambda bundles and the CloudFormation template",
    "plan": "show what a deploy would change",
    "deploy": "deploy the service to AWS",
    "rollback": "return to the previous deploy",
    "destroy": "delete the service's stack",
    "status": "show routes, queue depths, dead letters and the last deploy",
    "logs": "read or follow the deployed functions' logs",
    "trace": "show one request's runs, across queues",
    "runs": "list, show, cancel and retry the runs that wait or have failed",
    "signal": "send a signal to a waiting run",
    "cursor": "show or reset where a paginate block stands",
    "dlq": "list, redrive and discard dead letters",
}
_KNOWN_ELSEWHERE = {"run": "dev", "serve": "dev", "local": "dev", "lint": "validate", "package": "build"}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        """The usage of a command is long enough to hide the mistake."""
        self.exit(2, f"{self.prog}: error: {message}\nFor its usage, run: {self.prog} --help\n")


def make_parser(chosen: Collection[str]) -> argparse.ArgumentParser:
    """Only the chosen commands get their options. A command's help goes on with its module's docstring."""
    parser = _Parser(
        prog="flowless", description="Run YAML flows on this machine, and deploy them to AWS Lambda."
    )
    parser.add_argument("--version", action="version", version=f"flowless {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary)
        if name in chosen:
            module = import_module(f"flowless_cli.commands.{name}")
            command.description = f"{summary[0].upper()}{summary[1:]}. {module.__doc__ or ''}"
            module.configure(command)
            command.set_defaults(run=module.run, usage_error=command.error)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _with_values_attached(sys.argv[1:] if argv is None else argv)
    # Compiling makes a great many objects and little garbage, so collect seldom, or never if that is all.
    gc.set_threshold(0 if argv is None and arguments[:1] in (["validate"], ["build"]) else 100_000, 20, 20)
    # Python would otherwise search them all for garbage as it exits.
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    # pydantic would otherwise read the entry points of every installed package.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "1")
    parser = make_parser(arguments[:1])
    if arguments and arguments[0].isalpha() and arguments[0] not in COMMANDS:
        from flowless.language.problems import unknown

        if meant := _KNOWN_ELSEWHERE.get(arguments[0]):
            parser.error(f'unknown command "{arguments[0]}"; did you mean "{meant}"?')
        parser.error(unknown("command", arguments[0], COMMANDS))
    if not arguments:
        parser.exit(2, parser.format_help())
    return _run(parser.parse_args(arguments))


def _with_values_attached(arguments: Sequence[str]) -> list[str]:
    """argparse would take the value in `--expr -body.a` for another flag."""
    attached: list[str] = []
    for argument in arguments:
        if attached[-1:] in (["--expr"], ["--data"]) and argument[:1] == "-" and argument[:2] != "--":
            attached[-1] += f"={argument}"
        else:
            attached.append(argument)
    return attached


def _run(args: argparse.Namespace) -> int:
    from flowless.language.problems import UserError
    from flowless_cli.output import print_failure

    try:
        status: int = args.run(args)
        sys.stdout.flush()
    except UserError as error:
        print_failure(error, getattr(args, "json", False))
        return 1
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has seen enough. Python would complain again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except OSError as error:
        if error.filename is None:
            raise
        print_failure(UserError(f"{error.filename}: {error.strerror}"), getattr(args, "json", False))
        return 1
    return status
