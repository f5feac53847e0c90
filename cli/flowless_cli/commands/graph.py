"""It needs no env values. The JSON is `{version, services: [{name, flows}], map: {nodes, edges}}`, and a
flow is `{name, source, nodes, edges}`. A flow's node has the `id`, `type` and `title` that process events
give it, and its edge has `id`, `from`, `port`, `to` and `tags`. In Mermaid, a comment above each node and
edge gives its id.
"""

from __future__ import annotations

import argparse

from flowless_cli import options
from flowless_cli.output import print_json


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_service(parser)
    options.add_with(parser)
    parser.add_argument("--flow", help="print this flow's graph, in place of the map of the service")
    parser.add_argument(
        "--format", choices=("mermaid", "json"), default="mermaid", help="what to print (default: mermaid)"
    )
    parser.add_argument(
        "--all-edges",
        action="store_true",
        help="in Mermaid, also draw the edges by which each block can fail or stop",
    )
    options.add_json(parser, "the same as --format json")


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
