"""A service with a `file` connector on a local folder."""

from tests.support.flows import write_service

CONNECTOR = "connectors: [{name: files, type: file, settings: {root: 's3://box/data', localRoot: files}}]\n"


def write(folder, blocks, source=None, more="", **files):
    source = f"source: {{type: file, settings: {{{source}}}}}," if source is not None else ""
    (folder / "files").mkdir(exist_ok=True)
    return write_service(
        folder, f"{CONNECTOR}flows: [{{name: f, {source} {more} process: [{blocks}]}}]", **files
    )
