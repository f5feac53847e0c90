"""Finds which block of an edited flow each block of the running one has become.

A name decides. For the rest, neither a block's content nor its place is safe alone, so a match needs one
of them to speak for it and nothing to speak against it. Every match gives its neighbours a place.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from flowless.compiler.edits.outline import BlockOutline, ChainOutline, FlowOutline, content_of
from flowless.compiler.edits.state import NO_STATE

Item = TypeVar("Item")
Pair = tuple[BlockOutline, BlockOutline]
Gap = tuple[Hashable, Hashable]
"""The nearest things before and after a block that both versions have."""


class Matching(NamedTuple):
    pairs: dict[BlockOutline, BlockOutline]
    """The new block of each old one that is sure."""
    doubts: dict[BlockOutline, list[BlockOutline]]
    """The new blocks that each ambiguous one may have become."""
    twins: dict[BlockOutline, BlockOutline]
    """A guess for some of those: an identical block in the same place."""


def match_flows(old: Iterable[FlowOutline], new: Iterable[FlowOutline]) -> dict[FlowOutline, FlowOutline]:
    """The new flow of each old one."""
    olds, news = list(old), list(new)
    pairs: dict[FlowOutline, FlowOutline] = {}
    traits: tuple[Callable[[FlowOutline], Hashable], ...] = (
        lambda flow: flow.name,
        lambda flow: flow.entrance,
        lambda flow: flow.entrance and (flow.entrance, content_of(flow.chains)),
        lambda flow: (flow.source, content_of(flow.chains)),
    )
    for trait in traits:
        left = [flow for flow in olds if flow not in pairs], [f for f in news if f not in pairs.values()]
        pairs.update(_unique(*left, trait))
    return pairs


def match_blocks(old: FlowOutline, new: FlowOutline) -> Matching:
    return _Matcher(old, new).run()


def has_state(block: BlockOutline) -> bool:
    """Whether a message or some stored state may depend on its key."""
    return bool(block.waits or block.calls or block.state is not NO_STATE)


def alike(
    olds: Iterable[Item], news: Iterable[Item], trait: Callable[[Item], Hashable]
) -> list[tuple[list[Item], list[Item]]]:
    """The old and the new items that share each value of a trait. An empty value is none."""
    groups: dict[Hashable, tuple[list[Item], list[Item]]] = defaultdict(lambda: ([], []))
    for side, items in enumerate((olds, news)):
        for item in items:
            groups[trait(item)][side].append(item)
    return [group for value, group in groups.items() if value and all(group)]


def _unique(
    olds: Iterable[Item], news: Iterable[Item], trait: Callable[[Item], Hashable]
) -> list[tuple[Item, Item]]:
    return [(old[0], new[0]) for old, new in alike(olds, news, trait) if len(old) == len(new) == 1]


def _as_written(block: BlockOutline) -> Hashable:
    return block.content, block.name


class _Matcher:
    def __init__(self, old: FlowOutline, new: FlowOutline) -> None:
        self._old, self._new = old, new
        self._pairs: dict[BlockOutline, BlockOutline] = {}
        self._sources: dict[BlockOutline, BlockOutline] = {}
        """The same, from new to old."""
        self._olds, self._news = old.blocks, new.blocks
        """Those that have no match yet."""
        self._gaps: dict[BlockOutline, Gap] = {}
        self._order = {block: index for flow in (old, new) for index, block in enumerate(flow.blocks)}

    def run(self) -> Matching:
        rules = (
            self._by_store_key,
            self._by_name,
            self._by_content,
            self._as_twins,
            lambda: self._by_nested_blocks(lambda block: (block.type, block.settings)),
            lambda: self._by_nested_blocks(lambda block: block.type),
            self._by_content_and_a_new_name,
            self._by_place,
            self._as_the_last_of_its_type,
        )
        self._locate()
        # A weaker rule has its turn only when the stronger ones find nothing more.
        while self._olds and self._news and any(self._take(rule()) for rule in rules):
            self._locate()
        doubts = {old: found for old in self._olds if (found := self._candidates(old))}
        twins = alike(self._olds, self._news, lambda block: (self._gaps[block], _as_written(block)))
        guesses = {old: new for olds, news in twins for old, new in zip(olds, news, strict=False)}
        return Matching(self._pairs, doubts, guesses)

    def _take(self, found: Iterable[Pair]) -> bool:
        count = len(self._pairs)
        for old, new in list(found):
            if old not in self._pairs and new not in self._sources and _may_be(old, new):
                self._pairs[old], self._sources[new] = new, old
        return len(self._pairs) > count

    def _by_store_key(self) -> Iterable[Pair]:
        claiming = [block for block in self._news if "storeKey" in block.facts]
        return _unique(self._olds, claiming, lambda block: block.key[1])

    def _by_name(self) -> Iterable[Pair]:
        return _unique(self._old.blocks, self._new.blocks, lambda it: it.name and (it.type, it.name))

    def _by_content(self) -> Iterable[Pair]:
        return filter(self._is_unambiguous, _unique(self._olds, self._news, _as_written))

    def _as_twins(self) -> Iterator[Pair]:
        for olds, news in self._in_one_place(_as_written):
            if len(olds) == len(news):
                pairs = list(zip(olds, news, strict=True))
                yield from pairs if all(map(self._is_unambiguous, pairs)) else ()

    def _by_nested_blocks(self, trait: Callable[[BlockOutline], Hashable]) -> Iterator[Pair]:
        links = [
            (old, new)
            for olds, news in alike(self._olds, self._news, lambda block: bool(block.nested) and trait(block))
            for old in olds
            if (inside := {self._pairs[each] for each in old.nested if each in self._pairs})
            for new in news
            if not inside.isdisjoint(new.nested)
        ]
        counts = Counter(block for link in links for block in link)
        sole = ((old, new) for old, new in links if counts[old] == counts[new] == 1)
        return (pair for pair in sole if _keeps_its_name(*pair) and self._is_unambiguous(pair))

    def _by_content_and_a_new_name(self) -> Iterator[Pair]:
        for old, new in _unique(self._olds, self._news, lambda block: block.content):
            is_placed = not old.name or self._gaps[old] == self._gaps[new]
            if is_placed and self._is_unambiguous((old, new)):
                yield old, new

    def _by_place(self) -> Iterator[Pair]:
        """Blocks of one type that stand as they did, of which one at most was edited."""
        for olds, news in self._in_one_place(lambda block: block.type):
            pairs = list(zip(olds, news, strict=False))
            edited = [(old, new) for old, new in pairs if old.content != new.content]
            is_as_before = _nesting(olds) == _nesting(news) and len(edited) <= 1
            if is_as_before and all(self._is_edit(*pair, {*olds, *news}) for pair in edited):
                yield from pairs

    def _as_the_last_of_its_type(self) -> Iterator[Pair]:
        only = _unique(self._old.blocks, self._new.blocks, lambda it: it.state is not NO_STATE and it.type)
        for old, new in _unique(self._olds, self._news, lambda block: block.type):
            has_neighbour = any(
                one == other for one, other in zip(self._gaps[old], self._gaps[new], strict=True)
            )
            if _keeps_its_name(old, new) and (has_neighbour or (old, new) in only):
                yield old, new

    def _is_edit(self, old: BlockOutline, new: BlockOutline, here: set[BlockOutline]) -> bool:
        """It is not if the content of either turns up in another place."""
        has_moved = any(it.content == old.content and it not in here for it in self._news)
        has_come = any(it.content == new.content and it not in here for it in self._olds)
        return _keeps_its_name(old, new) and not has_moved and not has_come

    def _is_unambiguous(self, pair: Pair) -> bool:
        """False if a block in the old one's place could be that block, edited, and the new one a copy."""
        old, new = pair
        if old not in self._at_stake:
            return True
        gap = self._gaps[old]
        for other in self._unexplained.get((gap, old.type), ()):
            has_place = self._gaps[new] != gap or self._order[other] < self._order[new]
            is_wrapper = new in other.nested and other.settings != old.settings
            if has_place and other is not new and not is_wrapper and _resembles(old, other):
                return False
        # The new block may also be one that held a copy of itself.
        return not any(it.settings == old.settings and old in it.nested for it in self._olds)

    def _candidates(self, old: BlockOutline) -> list[BlockOutline]:
        same_type = [new for new in self._news if new.type == old.type and _may_be(old, new)]
        in_place = (new for new in same_type if self._gaps[new] == self._gaps[old])
        found = {new for new in in_place if _keeps_its_name(old, new)}
        return [new for new in same_type if new in found or new.content == old.content]

    def _in_one_place(
        self, trait: Callable[[BlockOutline], Hashable]
    ) -> list[tuple[list[BlockOutline], list[BlockOutline]]]:
        return alike(self._olds, self._news, lambda block: (self._gaps[block], trait(block)))

    def _locate(self) -> None:
        self._olds = [block for block in self._olds if block not in self._pairs]
        self._news = [block for block in self._news if block not in self._sources]
        before = list(_marks(self._old.chains, "flow", lambda block: block in self._pairs and block))
        after = list(_marks(self._new.chains, "flow", self._sources.get))
        shared = {mark for mark, _ in _unique(before, after, lambda mark: mark)}
        for marks in (before, after):
            last: Hashable = None
            between: list[BlockOutline] = []
            for mark in marks:
                if mark in shared:
                    self._gaps.update(dict.fromkeys(between, (last, mark)))
                    last, between = mark, []
                elif isinstance(mark, BlockOutline):
                    between.append(mark)
        holders = [block for block in self._olds if any(map(has_state, (block, *block.nested)))]
        self._at_stake = {each for block in holders for each in (block, *block.nested)}
        """For any other block an identical one will do, whichever of the two was the copy."""
        known = set(map(_as_written, self._olds))
        self._unexplained: dict[Hashable, list[BlockOutline]] = defaultdict(list)
        """The new blocks that are like no old one, by their gap and type."""
        for block in self._news:
            if _as_written(block) not in known:
                self._unexplained[self._gaps[block], block.type].append(block)


def _marks(
    chains: list[ChainOutline], owner: Hashable, as_old: Callable[[BlockOutline], Hashable]
) -> Iterator[Hashable]:
    """The blocks as they are written, with where each chain begins and the last one ends."""
    for chain in chains:
        yield owner, chain.label
        for block in chain.blocks:
            yield (mark := as_old(block) or block)
            if block.chains:
                yield from _marks(block.chains, mark, as_old)
    yield owner, None


def _nesting(blocks: list[BlockOutline]) -> list[int]:
    """How many of the others each one holds."""
    return [len(set(blocks).intersection(block.nested)) for block in blocks]


def _may_be(old: BlockOutline, new: BlockOutline) -> bool:
    """A new `storeKey` starts afresh."""
    return "storeKey" not in new.facts or new.key[1] == old.key[1]


def _keeps_its_name(old: BlockOutline, new: BlockOutline) -> bool:
    return old.name in ("", new.name)


def _resembles(old: BlockOutline, new: BlockOutline) -> bool:
    if old.name != new.name or old.calls != new.calls:
        return old.content == new.content
    types = [[block.type for block in each.nested] for each in (old, new)]
    shares_a_block = {block.content for block in old.nested} & {block.content for block in new.nested}
    return old.settings == new.settings or types[0] == types[1] or bool(shares_a_block)
