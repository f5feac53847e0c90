"""It restores that deploy's code and resources, and a second rollback goes one further back. It keeps the
stack's current env values, and skips a deploy that changed only those. It reads only the service's name and
stage from the flow files, so a broken block does not stop it.
"""

from __future__ import annotations

import argparse

from flowless_cli import deploying, operating


def configure(parser: argparse.ArgumentParser) -> None:
    deploying.add_target(parser, deploying.STACK_JSON)
    deploying.add_consent(parser)
    deploying.add_unset(parser)


def run(args: argparse.Namespace) -> int:
    from flowless.aws.deploy.operations import rollback

    deploying.print_stack(rollback(operating.service_files(args), deploying.request(args)), args.json)
    return 0
