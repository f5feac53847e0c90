from __future__ import annotations

import argparse
import json

from flowless.compiler.manual import reference
from flowless.compiler.registry import Registry
from flowless.compiler.schema import json_schema
from flowless.language.loader import load_service
from flowless.language.problems import Problems
from flowless_cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("path", nargs="?", metavar="PATH", help="a service whose own plugins to include")
    parser.add_argument("--config", metavar="PATH", help="the same as PATH")
    parser.add_argument("--markdown", action="store_true", help="print the block reference instead")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    problems = Problems()
    files = load_service(options.service_path(args), "dev", problems) if args.path or args.config else None
    registry = Registry(files, problems)
    text = reference(registry) if args.markdown else json.dumps(json_schema(registry), indent=1) + "\n"
    problems.raise_errors()
    print(text, end="")
    return 0
