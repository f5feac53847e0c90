"""Writes a suite, so that every value is read back as it was."""

from __future__ import annotations

import re
from typing import Any

import yaml

from flowless.runtime.scalars import typed_scalar
from flowless.runtime.values import to_json


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _text(dumper: _Dumper, text: str) -> yaml.Node:
    # PyYAML knows YAML 1.1, in which `1e3` and `0o7` are text.
    is_simple = text.isprintable() and typed_scalar(text) is text and re.match(r"[\w/]", text)
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_simple else '"')


def _number(dumper: _Dumper, number: float) -> yaml.Node:
    text = to_json(number)
    return dumper.represent_scalar(
        f"tag:yaml.org,2002:{'int' if text.lstrip('-').isdigit() else 'float'}", text
    )


_Dumper.add_representer(str, _text)
_Dumper.add_representer(float, _number)
_Dumper.add_multi_representer(float, _number)


def suite_text(flow: str, case: dict[str, Any]) -> str:
    suite = {"flow": flow, "cases": [case]}
    return yaml.dump(
        suite, Dumper=_Dumper, sort_keys=False, allow_unicode=True, default_flow_style=None, width=110
    )
