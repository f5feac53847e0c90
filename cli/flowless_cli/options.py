"""Arguments that several commands share."""

from __future__ import annotations

import argparse
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from flowless.language.problems import LoadError
from flowless.language.text_files import decode
from flowless.runtime.scalars import parse_duration
from flowless.runtime.values import from_json
from flowless_cli.output import say

if TYPE_CHECKING:
    from flowless.compiler.compile import Purpose
    from flowless.compiler.service import Service

MAX_DATA_BYTES = 256 * 1024 * 1024
JSON_HELP = "print the result as JSON"


def add_service(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", metavar="PATH", help="a flow file or a folder of them (default: .)"
    )
    parser.add_argument("--config", metavar="PATH", help="the same as PATH")
    parser.add_argument(
        "--stage", default="dev", help="the stage whose settings and env apply (default: dev)"
    )


def add_with(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--with",
        dest="alongside",
        action="append",
        default=[],
        metavar="PATH",
        help="another service to take along, so that messages pass between the two; repeatable",
    )


class _SetLogLevel(argparse.Action):
    def __call__(self, parser: Any, namespace: argparse.Namespace, values: Any, option: Any = None) -> None:
        from flowless.runtime.logs import LEVEL_VARIABLE

        # Every local function reads it there, in this process or in a worker of a test run.
        os.environ[LEVEL_VARIABLE] = namespace.log_level = values


def add_log_level(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--log-level",
        action=_SetLogLevel,
        type=str.lower,
        choices=("debug", "info", "warn", "warning", "error"),
        metavar="LEVEL",
        help="the lowest level that the flows log: debug, info, warn or error (default: info)",
    )


def add_aws(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--profile", help="the AWS profile (default: as the AWS SDK finds it)")
    parser.add_argument(
        "--region", help="the AWS region (default: from the environment, the profile or `aws.region`)"
    )


def add_json(parser: argparse.ArgumentParser, help: str = JSON_HELP) -> None:
    parser.add_argument("--json", action="store_true", help=help)


def service_path(args: argparse.Namespace) -> Path:
    if args.path and args.config:
        args.usage_error("give PATH or --config, not both")
    return Path(args.path or args.config or ".")


def compiled(
    args: argparse.Namespace, purpose: Purpose, path: str | None = None, say: Callable[[str], None] = say
) -> Service:
    """The service that the arguments name, or the one at `path`. Prints its warnings."""
    from flowless.compiler.compile import compile_service

    service = compile_service(path or service_path(args), args.stage, purpose)
    for notice in service.notices:
        say(str(notice))
    return service


def text_argument(value: str) -> str:
    """The text itself, a file's as `@path`, or standard input's as `-`."""
    try:
        if value != "-" and not value.startswith("@"):
            return value.encode().decode()
        with open(
            sys.stdin.fileno() if value == "-" else Path(value[1:]), "rb", closefd=value != "-"
        ) as file:
            data = file.read(MAX_DATA_BYTES + 1)
        if len(data) > MAX_DATA_BYTES:
            raise argparse.ArgumentTypeError(
                f"{value} is larger than the limit of {MAX_DATA_BYTES >> 20} MiB"
            )
        return decode(data, "stdin" if value == "-" else value[1:])
    except UnicodeEncodeError:
        raise argparse.ArgumentTypeError("it holds bytes that are not UTF-8") from None
    except OSError as error:
        raise argparse.ArgumentTypeError(f"cannot read {value[1:]}: {error.strerror}") from None
    except LoadError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def parse_json(text: str) -> Any:
    try:
        return from_json(text) if text.strip() else None
    except ValueError as error:
        raise argparse.ArgumentTypeError(f"not valid JSON: {error}") from None


def json_argument(value: str) -> Any:
    return parse_json(text_argument(value))


def object_argument(value: str) -> dict[str, Any]:
    if not isinstance(parsed := json_argument(value), dict):
        raise argparse.ArgumentTypeError("must be a JSON object")
    return parsed


def duration_argument(value: str) -> float:
    try:
        return parse_duration(value)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
