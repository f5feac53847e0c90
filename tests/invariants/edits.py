"""Adds a random edit to a generated case."""

import copy
from dataclasses import replace

from tests.invariants.tree import AFTER, BEFORE, WAITS, walk


def add_edit(generator):
    case = generator.case
    case.edit_after = generator.random.choice((1, 1, 2, 2, 3, 4, 6, 9))
    for _ in range(generator.random.randint(1, 3)):
        edit = generator.pick(
            {insert: 4, remove: 3, name: 2, wrap: 2, reorder: 2, rename: 0.4, enclose: 0.4, rename_flow: 0.4}
        )
        if places := list(_places(case)):
            edit(generator, places)
    return case


def _places(case):
    """Each block that no edit has touched, with its chain."""

    def search(chain):
        for block in chain:
            if block.scope and not (block.only or block.new_name or block.wrapper or block.swaps):
                yield chain, block
                for inner in block.chains.values():
                    yield from search(inner)

    return search(case.process)


def _index(chain, block):
    return next(index for index, each in enumerate(chain) if each is block)


def _pure_block(generator, scope):
    """Half are waits, which is what a deploy has to tell from the unnamed ones that are there."""
    generator.budget, scope = 2, replace(scope, pure=True, may_fail=False)
    if scope.may_wait and generator.maybe(0.5):
        return generator.random.choice((generator.retry, generator.throttle))(scope)
    return generator.block(scope)


def _prefer_waits(generator, places):
    waits = [place for place in places if place[1].holds(WAITS)]
    return generator.random.choice(waits if waits and generator.maybe(0.7) else places)


def _note(case, verb, block, may_strand=False):
    case.edits.append(f"{verb} {block.kind} {block.label}")
    case.may_strand |= may_strand
    changed = [each for each in case.blocks() if each.only]
    # A removal and an insertion can look like a move past a wait, and a flow that nothing calls loses its queue.
    may_be_a_move = {each.only for each in changed} == {BEFORE, AFTER}
    removes_call = any(each.options.get("to") == "call" for each in walk(changed) if block.only == BEFORE)
    case.may_be_stopped |= (
        may_strand or may_be_a_move or removes_call or any(each.holds(WAITS) for each in changed)
    )


def _add_beside(generator, places, only):
    chain, neighbour = _prefer_waits(generator, places)
    block = _pure_block(generator, neighbour.scope)
    block.only = only
    chain.insert(_index(chain, neighbour) + generator.maybe(0.35), block)
    return block


def insert(generator, places):
    _note(generator.case, "insert", _add_beside(generator, places, AFTER))


def remove(generator, places):
    block = _add_beside(generator, places, BEFORE)
    _note(generator.case, "remove", block, block.holds(WAITS))


def name(generator, places):
    if unnamed := [place for place in places if not place[1].name]:
        _, block = _prefer_waits(generator, unnamed)
        block.new_name = f"named{block.label}x{len(generator.case.edits)}{generator.random.randrange(1000)}"
        _note(generator.case, "name", block)


def rename(generator, places):
    # The manual says that a dedupe with a new name forgets its keys.
    if named := [place for place in places if place[1].name and place[1].kind != "dedupe"]:
        _, block = _prefer_waits(generator, named)
        block.new_name = f"re{block.name}"
        _note(generator.case, "rename", block, block.holds(WAITS))


def rename_flow(generator, places):
    case = generator.case
    if not case.has("dedupe"):
        case.edits.append("rename the flow")
        case.renames_flow = case.may_strand = case.may_be_stopped = True


def wrap(generator, places, wrapper="if"):
    if nestable := [place for place in places if not place[1].holds({"split", "batch"})]:
        _, block = generator.random.choice(nestable)
        block.wrapper = wrapper
        _note(generator.case, f"put {wrapper} around", block, block.holds(WAITS))


def enclose(generator, places):
    wrap(generator, [place for place in places if place[1].holds(WAITS)], "handle-errors")


def reorder(generator, places):
    chain, neighbour = _prefer_waits(generator, places)
    first, second = (_pure_block(generator, neighbour.scope) for _ in range(2))
    pair = [first, second]
    waits = first.holds(WAITS) or second.holds(WAITS)
    if waits:
        # A message that waits between the two may meet either of them twice, or not at all.
        pair += copy.deepcopy([second, first])
        for block, only in zip(pair, (BEFORE, BEFORE, AFTER, AFTER), strict=True):
            block.only = only
    first.swaps = not waits
    for block in walk(pair):
        block.scope = None
    at = _index(chain, neighbour)
    chain[at:at] = pair
    _note(
        generator.case,
        f"swap {second.kind} {second.label} and",
        first,
        first.holds(WAITS) and second.holds(WAITS),
    )
