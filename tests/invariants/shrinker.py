"""Makes a failing case smaller, for as long as it fails in the same way."""

import copy
from dataclasses import replace
from itertools import islice

_TRIES = 4
"""With one block fewer, the faults fall elsewhere, so each smaller case gets several runs."""
_SIMPLEST = {
    "source": "queue",
    "repeat_rate": 0,
    "fault_rate": 0,
    "overlap_rate": 0,
    "fifo_sink": False,
    "large": False,
    "error": [],
    "redrive_after": 1,
    "redrives_at_once": False,
}
_TRANSPARENT = ("if", "switch", "enrich", "call", "fork")


def shrink(verdict, judge):
    """Gives the verdict on the smallest case that it finds."""
    kind, skipped = verdict.violations[0].kind, 0
    while True:
        tried = (
            (index, judge(each))
            for index, smaller in enumerate(islice(_smaller(verdict.case), skipped, None), skipped)
            for each in _with_other_luck(smaller)
        )
        failing = (entry for entry in tried if entry[1].violations and entry[1].violations[0].kind == kind)
        if found := next(failing, None):
            skipped, verdict = found
        elif skipped:
            skipped = 0
        else:
            return verdict


def _with_other_luck(case):
    tries = _TRIES if case.fault_rate or case.repeat_rate or case.overlap_rate else 1
    return [replace(case, luck=case.luck + more) for more in range(tries)]


def _smaller(case):
    for name, value in {**_SIMPLEST, "messages": case.messages[:1]}.items():
        if getattr(case, name) != value:
            yield replace(case, **{name: value})
    for number, (_, _, block) in enumerate(_places(case.process)):
        ports = list(block.chains) if block.kind in _TRANSPARENT and not block.only else []
        for port in (None, *ports):
            smaller = copy.deepcopy(case)
            chain, index, block = list(_places(smaller.process))[number]
            chain[index : index + 1] = block.chains.get(port, [])
            if smaller.process:
                yield smaller


def _places(chain):
    for index, block in enumerate(chain):
        yield chain, index, block
        for inner in block.chains.values():
            yield from _places(inner)
