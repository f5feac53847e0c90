"""Services written in a test, as a user would write them."""

import textwrap

import pytest

import flowless


def write_service(folder, text, **files):
    """Write `flows.yaml`, with a service name if it has none. Other files are named by keyword."""
    text = textwrap.dedent(text).lstrip("\n")
    if "service:" not in text:
        text += "\nservice: {name: demo}\n"
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in {"flows.yaml": text, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(textwrap.dedent(content), encoding="utf-8")
    return folder


def one_flow(blocks):
    """A service whose flow `f` has these blocks. The first is on line 4, and its dash in column 7."""
    return "flows:\n  - name: f\n    process:\n" + textwrap.indent(
        textwrap.dedent(blocks).strip("\n"), "      "
    )


def run_blocks(folder, blocks, body=None, vars=None, **options):
    return flowless.load(write_service(folder, one_flow(blocks))).invoke("f", body, vars, **options)


def problems_of(path, **options):
    """Why a service does not load, as `line:column: message`."""
    with pytest.raises(flowless.LoadError) as raised:
        flowless.load(path, **options)
    return [f"{p.at.line}:{p.at.column}: {p.message}" for p in raised.value.problems if p.severity == "error"]
