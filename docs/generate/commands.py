"""The reference of the commands, from their parsers. argparse has no public way to list their options."""

import re
from argparse import Action, ArgumentParser, _HelpAction, _SubParsersAction
from collections.abc import Iterator

from docs.generate.markdown import paragraph, table
from flowless_cli import operating
from flowless_cli.main import COMMANDS, make_parser

_INTRODUCTION = """\
# Commands

<!-- Written by `python -m docs.generate`, from the commands' help. -->

`flowless COMMAND --help` prints what this page says about a command. Results go to stdout, and logs,
progress and errors go to stderr. The exit status is 1 after an error, and 2 if the command line is wrong."""


def page() -> str:
    shared = ArgumentParser()
    operating.add_stack(shared)
    common = _rows(shared)
    sections = [
        _INTRODUCTION,
        table(("Command", "Use it to"), ((f"[`{name}`](#{name})", text) for name, text in COMMANDS.items())),
        "## Common options",
        table(("Option", "Meaning"), common.values()),
    ]
    for name, parser in _subcommands(make_parser(COMMANDS)).items():
        sections += _sections(name, parser, common)
    return "\n\n".join(sections) + "\n"


def _sections(name: str, parser: ArgumentParser, common: dict[str, tuple[str, str]]) -> Iterator[str]:
    yield f"{'#' * (len(name.split()) + 1)} {name}"
    yield paragraph(parser.description or "")
    rows = _rows(parser)
    shared = [option for option, row in rows.items() if common.get(option) == row]
    if own := [row for option, row in rows.items() if option not in shared]:
        yield table(("Option", "Meaning"), own)
    if shared:
        yield f"[Common options](#common-options): {', '.join(f'`{option}`' for option in shared)}."
    for action, inner in _subcommands(parser).items():
        yield from _sections(f"{name} {action}", inner, common)


def _subcommands(parser: ArgumentParser) -> dict[str, ArgumentParser]:
    return next((each.choices for each in parser._actions if isinstance(each, _SubParsersAction)), {})


def _rows(parser: ArgumentParser) -> dict[str, tuple[str, str]]:
    """The cells of each option, by its first name."""
    rows = {}
    for action in parser._actions:
        if isinstance(action, _HelpAction | _SubParsersAction):
            continue
        names, value = action.option_strings, _value(action)
        written = ", ".join(f"`{f'{name} {value}'.strip()}`" for name in names or [""])
        meaning = re.sub(r"(?<= )--[a-z-]+(?: json)?", r"`\g<0>`", action.help or "")
        rows[names[0] if names else value] = (
            written,
            meaning + " (required)" * bool(names and action.required),
        )
    return rows


def _value(action: Action) -> str:
    if action.nargs == 0:
        return ""
    if isinstance(action.metavar, tuple):
        return " ".join(action.metavar)
    return action.metavar or "|".join(action.choices or ()) or action.dest.upper()
