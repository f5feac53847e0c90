from __future__ import annotations

import argparse

from flowless_cli import deploying, operating


def configure(parser: argparse.ArgumentParser) -> None:
    deploying.add_target(parser)
    deploying.add_consent(parser)
    deploying.add_unset(parser)


def run(args: argparse.Namespace) -> int:
    from flowless.aws.deploy.operations import rollback

    deploying.print_stack(rollback(operating.service_files(args), deploying.request(args)), args.json)
    return 0
