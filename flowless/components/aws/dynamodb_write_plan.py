"""Grants a `dynamodb-write` its table."""

from __future__ import annotations

import re
from collections.abc import Sequence

from flowless.plugin.planning import Site, in_stack


def plan(site: Site, *, table: str, condition: str, key: Sequence[str] | None) -> None:
    found = re.fullmatch(r"(arn:[\w-]+:dynamodb:[\w-]+:\d{12}:table/)?[\w.-]{3,255}", table, re.ASCII)
    if found is None:
        site.problem('"table" must be an ARN, or a name of 3 to 255 letters, digits, _, - and .', "table")
        return
    start = "" if found[1] else "arn:{partition}:dynamodb:{region}:{account}:table/"
    actions = [
        "PutItem" if condition else "BatchWriteItem",
        *([] if key else ["DescribeTable"]),
    ]
    site.grant([f"dynamodb:{action}" for action in actions], [in_stack(start + table)])
    site.count_calls(f"dynamodb:{actions[0]}")
