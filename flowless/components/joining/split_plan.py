"""Checks and grants for `split`."""

from __future__ import annotations

import re

from flowless.plugin.limits import SQS_BATCH
from flowless.plugin.planning import Expression, Site, values_in

_ASKS_IF_KNOWN = re.compile(r"vars\.groupSize\s*(?:[!=]=\s*-1|[<>]=?\s*(?:0|-1))(?:\.0)?(?![\d.])")


def plan(site: Site) -> None:
    settings = site.settings
    site.needs.waits.spawn(site)
    site.needs.waits.use_parked_objects(site)
    site.count_calls("sqs:SendMessageBatch", lambda elements: -(-elements // SQS_BATCH))
    site.usage.runs = lambda elements: elements
    for mode, key, value in (
        ("delimiter", "delimiter", settings.delimiter),
        ("chunk", "chunkSize", settings.chunk_size),
    ):
        if settings.mode == mode and not value:
            site.problem(f'mode: {mode} needs "{key}"', "mode")
        elif settings.mode != mode and value:
            site.problem(f'"{key}" needs mode: {mode}', key)
    if settings.on_error == "abort":
        site.needs.state.use_table("split#", "GetItem", "PutItem")
        site.count_calls("dynamodb:GetItem", lambda elements: elements)
    if settings.mode != "expression":
        _warn_of_tests_for_the_last(site)


def _warn_of_tests_for_the_last(site: Site) -> None:
    """In Octo, only the last piece of a text has the size, and flows can tell it by that."""
    for block in site.flow.process.walk():
        for value in values_in(block.settings):
            if isinstance(value, Expression) and (found := _ASKS_IF_KNOWN.search(value.source)):
                text = "every element has the size; the last has vars.groupIndex == vars.groupSize - 1"
                site.problems.add(value.node.position_of(found.start()), text, "warning")
