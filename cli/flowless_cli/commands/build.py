"""It needs no AWS access. It writes a zip for each function, `template.json`, `manifest.json`, and the
service's own files as `service/files.zip`. The template names no account or region. To deploy it with
another tool, upload each zip under its `key` in the manifest, and pass the bucket as the parameter
`ArtifactBucket`. The description of each env parameter is the name of its variable.
"""

from __future__ import annotations

import argparse
from pathlib import Path

from flowless_cli import options
from flowless_cli.output import print_json, say


def configure(parser: argparse.ArgumentParser) -> None:
    options.add_service(parser)
    parser.add_argument(
        "--out",
        type=Path,
        default=Path("build"),
        metavar="DIR",
        help="the folder to write to (default: build)",
    )
    options.add_json(parser, "print the manifest")


def run(args: argparse.Namespace) -> int:
    from flowless.aws.build_folder import write_build

    manifest = write_build(options.compiled(args, "build"), options.service_path(args), args.out, say)
    if args.json:
        print_json(manifest)
        return 0
    for entry in manifest["functions"].values():
        print(f"{args.out / entry['zip']}  {entry['bytes'] / 1000:,.0f} KB")
    print(args.out / "template.json")
    return 0
