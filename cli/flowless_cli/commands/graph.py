from __future__ import annotations

import argparse

from flowless_cli import options
from flowless_cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_service(parser)
    options.add_with(parser)
    parser.add_argument("--flow", help="this flow's graph, in place of the service map")
    parser.add_argument("--format", choices=("mermaid", "json"), default="mermaid", help="(default: mermaid)")
    parser.add_argument("--all-edges", action="store_true", help="in Mermaid, draw every error and halt edge")
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from flowless.compiler.diagram import diagram, find_flow, mermaid

    services = [options.compiled(args, "inspect", path) for path in (None, *args.alongside)]
    whole = diagram(services)
    flow = find_flow(whole, args.flow) if args.flow else None
    if args.json or args.format == "json":
        print_json(flow or whole)
    else:
        print(mermaid.flow_chart(flow, args.all_edges) if flow else mermaid.map_chart(whole["map"]))
    return 0
