"""The matching, against random edits that know which block is which."""

import copy
import itertools
import json
import os
import random

import pytest

from flowless.compiler.compile import compile_service
from flowless.compiler.edits.matching import has_state, match_blocks
from flowless.compiler.edits.outline import plain_outline

CASES = int(os.environ.get("FLOWLESS_MATCHING_CASES", "400"))
CHAINS = {"if": ("then", "else"), "retry": ("process",), "dedupe": ("process",), "foreach": ("body",)}
SETTINGS = {
    "log": lambda number: {"message": f'"{number}"'},
    "throttle": lambda number: {"limit": number},
    "dedupe": lambda number: {"key": f"body.k{number}"},
    "if": lambda number: {"condition": f"body.n == {number}"},
    "retry": lambda number: {"initialDelay": f"{number}ms"},
    "foreach": lambda number: {"items": f"body.list{number}"},
}


class Flow:
    """Each block has an `id`, which the flow file does not show."""

    def __init__(self, seed):
        self.chance, self.numbers = random.Random(seed), itertools.count(1)
        self.process = [self.new_block(0) for _ in range(self.chance.randint(1, 5))]
        for _ in range(self.chance.choice((0, 0, 1, 2))):
            self.add_a_copy()

    def new_block(self, depth):
        type = self.chance.choice([type for type in SETTINGS if depth < 2 or type not in CHAINS])
        block = {"id": next(self.numbers), "type": type, **SETTINGS[type](next(self.numbers))}
        for key in CHAINS.get(type, ()):
            block[key] = [self.new_block(depth + 1) for _ in range(self.chance.randint(1, 2))]
        return block

    def places(self, chain=None):
        for block in (chain := self.process if chain is None else chain):
            yield chain, block
            for key in CHAINS.get(block["type"], ()):
                yield from self.places(block[key])

    def pick(self):
        chain, block = self.chance.choice(list(self.places()))
        return chain, chain.index(block), block

    def put(self, block):
        chain, index, _ = self.pick()
        chain.insert(index + self.chance.randint(0, 1), block)

    def copy_of(self, block):
        made = copy.deepcopy(block)
        for _, each in self.places([made]):
            each["id"] = next(self.numbers)
            each.pop("name", None)
        return made

    def insert(self):
        self.put(self.new_block(1))

    def remove(self):
        chain, index, _ = self.pick()
        return chain.pop(index) if len(chain) > 1 else None

    def move(self):
        if block := self.remove():
            self.put(block)

    def change(self, block=None):
        block = block or self.pick()[2]
        block.update(SETTINGS[block["type"]](next(self.numbers)))

    def name(self):
        self.pick()[2]["name"] = f"n{next(self.numbers)}"

    def wrap(self):
        chain, index, block = self.pick()
        chain[index] = {"id": next(self.numbers), "type": "if", "then": [block], "else": []}
        self.change(chain[index])

    def add_a_copy(self):
        self.put(self.copy_of(self.pick()[2]))

    def copy_and_change_the_first(self):
        chain, index, block = self.pick()
        chain.insert(self.chance.randint(index + 1, len(chain)), self.copy_of(block))
        self.change(block)

    def written(self):
        def plain(value):
            if isinstance(value, dict):
                return {key: plain(each) for key, each in value.items() if key != "id"}
            return list(map(plain, value)) if isinstance(value, list) else value

        return json.dumps(
            {"service": {"name": "app"}, "flows": [{"name": "f", "process": plain(self.process)}]}
        )

    def outline(self, folder):
        """With the id of each of its blocks."""
        (folder / "flows.yaml").write_text(self.written())
        flow = plain_outline(compile_service(folder)).flows["f"]
        return flow, dict(zip(flow.blocks, (block["id"] for _, block in self.places()), strict=True))


PLAIN_EDITS = (Flow.insert, Flow.remove, Flow.change, Flow.name, Flow.wrap)
EDITS = (*PLAIN_EDITS, Flow.move, Flow.add_a_copy, Flow.copy_and_change_the_first)


@pytest.mark.slow
def test_a_sure_match_is_never_wrong_and_few_plain_edits_leave_a_doubt(tmp_path):
    wrong, kept, missed = [], 0, 0
    for seed in range(CASES):
        flow = Flow(seed)
        (old, old_ids), before = flow.outline(tmp_path), flow.written()
        (edit := flow.chance.choice(EDITS))(flow)
        new, new_ids = flow.outline(tmp_path)
        pairs = match_blocks(old, new).pairs
        assert len(set(pairs.values())) == len(pairs)
        contents = {id: block.content for block, id in old_ids.items()}
        for was, now in pairs.items():
            # No file shows which of two twins has moved. For a block without state, its copy will do.
            is_twin = edit is Flow.move and contents[new_ids[now]] == was.content
            will_do = was.content == now.content and not any(map(has_state, (was, *was.nested)))
            if old_ids[was] != new_ids[now] and not is_twin and not will_do:
                wrong.append((seed, edit.__name__, str(was), before, flow.written()))
        if edit in PLAIN_EDITS:
            staying = [block for block, id in old_ids.items() if id in new_ids.values()]
            kept, missed = kept + len(staying), missed + sum(block not in pairs for block in staying)
    assert wrong == []
    assert missed < kept / 40
