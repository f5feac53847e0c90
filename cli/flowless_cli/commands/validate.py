from __future__ import annotations

import argparse

from flowless_cli import options
from flowless_cli.output import print_json, problems_as_json


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_service(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    service = options.compiled(args, "validate")
    if args.json:
        flows = list(service.flows)
        print_json(
            {
                "ok": True,
                "service": service.name,
                "flows": flows,
                "problems": problems_as_json(service.notices),
            }
        )
    else:
        print(f"{service.name}: {len(service.flows)} flow{'' if len(service.flows) == 1 else 's'}, no errors")
    return 0
