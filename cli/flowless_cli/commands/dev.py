"""It listens on 127.0.0.1 only, and prints a line for each request, run and log entry. Ctrl-C gives running
requests two seconds to finish. Mistakes in the flow files end the command only when it starts.
"""

from __future__ import annotations

import argparse
import json
import sys
from pathlib import Path

from flowless_cli import options

DEFAULT_PORT = 8080


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_service(parser)
    options.add_with(parser)
    options.add_log_level(parser)
    parser.add_argument(
        "--port",
        type=_port,
        default=DEFAULT_PORT,
        help=f"the port to listen on; 0 takes a free one (default: {DEFAULT_PORT})",
    )
    parser.add_argument(
        "--json",
        action="store_true",
        help="print `{url, inspector}` once it listens, and the flows' logs as JSON",
    )


def run(args: argparse.Namespace) -> int:
    from flowless.local.dev.server import serve

    stdout = sys.stdout

    def announce(url: str, inspector: str) -> None:
        as_json = json.dumps({"url": url, "inspector": inspector}, separators=(",", ":"))
        print(as_json if args.json else f"Serving on {url}\nInspector: {inspector}", file=stdout, flush=True)

    paths = [options.service_path(args), *map(Path, args.alongside)]
    serve(paths, args.stage, args.port, announce, raw_logs=args.json)
    return 0


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError("must be a number from 0 to 65535")
    return int(text)
