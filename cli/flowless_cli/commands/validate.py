"""It needs no AWS access. The exit status is 1 if there is an error, and 0 if there are only warnings."""

from __future__ import annotations

import argparse

from flowless.aws.stack.template import check
from flowless.language.problems import counted
from flowless_cli import options
from flowless_cli.output import print_json, problems_as_json, say


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_service(parser)
    options.add_json(
        parser, "print `{ok, service, flows, problems}`, with each problem's file, line and column"
    )


def run(args: argparse.Namespace) -> int:
    service = options.compiled(args, "validate")
    # Quotas, and references to the user's own resources, show only in the whole stack.
    warnings = check(service)
    for warning in warnings:
        say(str(warning))
    if args.json:
        flows = list(service.flows)
        print_json(
            {
                "ok": True,
                "service": service.name,
                "flows": flows,
                "problems": problems_as_json([*service.notices, *warnings]),
            }
        )
    else:
        print(f"{service.name}: {counted(len(service.flows), 'flow')}, no errors")
    return 0
