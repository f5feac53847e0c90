"""The pages that are written from the code are current, and the same words reach `--help` and editors."""

import pytest

from docs.generate import FOLDER, PAGES
from flowless.compiler.schema import json_schema
from flowless.language.aws_settings import AwsSettings
from flowless_cli.main import COMMANDS, make_parser


@pytest.mark.parametrize("name", PAGES)
def test_a_generated_page_is_current(name):
    current = (FOLDER / name).read_text(encoding="utf-8") == PAGES[name]()
    assert current, "run: python -m docs.generate"


def test_every_option_has_help():
    assert [line for line in PAGES["commands.md"]().splitlines() if line.endswith("|  |")] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_starts_with_its_summary(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        make_parser([name]).parse_args([name, "--help"])
    assert COMMANDS[name][1:].replace(" ", "") in "".join(capsys.readouterr().out.split())


def test_editors_get_a_description_of_every_key_under_aws():
    definitions = json_schema()["definitions"]
    undescribed = [
        f"{model}.{key}"
        for model in ("AwsSettings", *AwsSettings.model_json_schema()["$defs"])
        for key, field in definitions[model]["properties"].items()
        if not field.get("description")
    ]
    assert undescribed == []
