from __future__ import annotations

import argparse
import shlex
from pathlib import Path

from flowless.local.scaffold import STARTERS, start_service
from flowless_cli import options
from flowless_cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "name", metavar="NAME", help="the folder to make, which names the service, or . for this one"
    )
    parser.add_argument(
        "--template",
        choices=STARTERS,
        default="api",
        help="; ".join(f"{name}: {summary}" for name, summary in STARTERS.items()) + " (default: api)",
    )
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    started = start_service(Path(args.name), args.template)
    if args.json:
        print_json({"ok": True, **vars(started), "folder": str(started.folder)})
        return 0
    print(f"Started {started.service}: {STARTERS[args.template]}.\n")
    for verb, files in (("created", started.created), ("added lines to", started.extended)):
        for file in files:
            print(f"  {verb} {started.folder / file}")
    print("\nNext:\n")
    if started.folder.resolve() != Path.cwd():
        print(f"  cd {shlex.quote(str(started.folder))}")
    print("  flowless test      run its suite")
    print("  flowless dev       serve it on this machine")
    print("  flowless deploy    put it on AWS")
    return 0
