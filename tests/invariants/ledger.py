"""Holds the steps and signals of a case to what the manual promises, from the lines that they log.

1. A finished step or compensation runs again only if a fault hit the delivery in which it ran.
2. Each pass through a step has one idempotency key in each generation, and at the end one stands, or none.
3. Steps are compensated last first.
4. Each wait gets a signal of its own.
"""

import json
from collections import Counter, defaultdict
from typing import NamedTuple

from tests.invariants import known_limits
from tests.invariants.history import Delivery

_VERBS = ("did", "undid", "took")


class Entry(NamedTuple):
    line: int
    verb: str
    place: tuple
    key: str
    """A step's idempotency key, or a signal's id."""
    message: str
    delivery: Delivery


def entries_of(history):
    found = []
    for delivery in history.deliveries:
        for run, records in delivery.runs:
            for record in records:
                if record["message"].startswith(tuple(f'["{verb}"' for verb in _VERBS)):
                    verb, place, key = json.loads(record["message"])
                    found.append(
                        Entry(record["line"], verb, tuple(json.loads(place)), key, run.event_id, delivery)
                    )
    return sorted(found)


def violations(case, history, expected):
    """Each as its kind, its detail, and whether it is a known limit."""
    entries = entries_of(history)
    excused = known_limits.after_rereading(history) | known_limits.after_forgotten_handover(history)
    standing, last, signals = {}, {}, defaultdict(set)
    for each in entries:
        if each.verb == "took":
            signals[each.place].add(each.key)
            continue
        is_excused, earlier = each.delivery in excused, last.get((each.verb, each.key))
        last[each.verb, each.key] = each
        if earlier and not earlier.delivery.faults:
            yield "step repeated", f"{each.verb} {each.place} again", is_excused
        if each.verb == "did":
            if ("undid", each.key) in last:
                yield "key reused", f"{each.place} ran under the key that was compensated", is_excused
            standing[each.key] = standing.pop(each.key, each)
        elif each.key in standing:
            later = [it for it in standing.values() if it.message == each.message][-1]
            # A compensation that has failed for good holds up no other.
            if later.key != each.key and not case.fault_rate:
                yield "compensated early", f"{each.place} before {later.place}", is_excused
            del standing[each.key]
        elif not earlier:
            yield "compensated unfinished", f"{each.place} was never done", is_excused
    if (found := Counter(each.place for each in standing.values())) != expected.standing:
        detail = f"{dict(found - expected.standing)} too many, {dict(expected.standing - found)} missing"
        yield "steps standing", detail, bool(excused) and not expected.standing - found
    for place, count in expected.signals.items():
        if len(signals[place]) < count:
            yield "signal shared", f"{count} wait(s) at {place} took {len(signals[place])} signal(s)", False
