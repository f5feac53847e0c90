from __future__ import annotations

import argparse

from flowless_cli import options


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_service(parser)
    parser.add_argument(
        "--server", metavar="URL", help="where the service is served, to name in the document"
    )
    parser.add_argument("--api-version", default="1", metavar="TEXT", help="the API's version (default: 1)")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from flowless.components.http.openapi import document
    from flowless.runtime.values import dumps

    print(dumps(document(options.compiled(args, "inspect"), args.api_version, args.server), indent=2))
    return 0
