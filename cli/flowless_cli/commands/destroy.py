"""It first stops the routes, consumers and schedules, and then checks again that no data would be lost. The
service's logs and its earlier bundles are deleted too.
"""

from __future__ import annotations

import argparse

from flowless_cli import deploying, operating
from flowless_cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    deploying.add_target(parser, deploying.PLAN_JSON)
    deploying.add_consent(parser)


def run(args: argparse.Namespace) -> int:
    from flowless.aws.deploy.operations import destroy

    result = destroy(operating.service_files(args), deploying.request(args))
    if args.json:
        print_json(result.to_json())
    elif result.action == "none":
        print(f"{result.stack} is not deployed in account {result.account}, {result.region}")
    else:
        print(f"{result.stack} is deleted")
    return 0
