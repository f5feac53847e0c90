"""Layouts in a named zone. They are apart so that only a flow that names one bundles the zones."""

from __future__ import annotations

from flowless.runtime.cel.time_texts import format_time, parse_with_layout
from flowless.runtime.cel.times import Timestamp
from flowless.runtime.cel.zones import zone_named


def parse_in_zone(text: str, layout: str, zone: str) -> Timestamp:
    return parse_with_layout(text, layout, zone_named(zone))


def format_in_zone(time: Timestamp | str, layout: str, zone: str) -> str:
    return format_time(time, layout, zone_named(zone))
