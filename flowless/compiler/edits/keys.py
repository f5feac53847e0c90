"""Gives the blocks of an edited service the keys that they had, and new blocks keys that none has had."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, count

from flowless.compiler.edits.matching import alike, has_state, match_blocks, match_flows
from flowless.compiler.edits.outline import BlockOutline, ChainOutline, FlowOutline, Outline, plain_outline
from flowless.compiler.service import Service
from flowless.compiler.waits import Key

MAX_RETIRED = 100


def inherit(service: Service, previous: Outline | None) -> Outline:
    """Call it before the service is bundled or run. `previous` is of the version that it replaces."""
    outline = plain_outline(service)
    if previous:
        if not previous.is_partial:
            _hand_on(previous, outline)
        remember(previous, outline)
    for block in outline.blocks:
        assert block.source
        block.source.key, block.source.first_id = block.key, block.first_id
    for function in service.functions.values():
        vars(function).pop("module", None)
    service.outline = outline
    return outline


def remember(previous: Outline, outline: Outline) -> None:
    """Add to the outline's history the keys that only the previous one knows."""
    live = {block.key for block in outline.blocks}
    gone = (_retired(flow, live) for flow in previous.flows.values())
    known = {block.key: block for block in chain(outline.retired, previous.retired, *gone)}
    retired = [block for key, block in known.items() if key not in live]
    # Those that may have state or dead letters stay longest.
    dropped = set(sorted(retired, key=has_state)[: max(len(retired) - MAX_RETIRED, 0)])
    outline.retired = [block for block in retired if block not in dropped]
    outline.forgotten = max(outline.forgotten, previous.forgotten) + len(dropped)
    outline.has_old_checkpoints |= previous.has_old_checkpoints


def _hand_on(previous: Outline, outline: Outline) -> None:
    before = {new: old for old, new in match_flows(previous.flows.values(), outline.flows.values()).items()}
    origins = {flow.origin for flow in previous.flows.values()}
    taken = {block.key for block in (*previous.blocks, *previous.retired)}
    for flow in outline.flows.values():
        sources: dict[BlockOutline, BlockOutline] = {}
        copies: dict[BlockOutline, BlockOutline] = {}
        if old := before.get(flow):
            flow.origin = old.origin
            matching = match_blocks(old, flow)
            sources = {new: was for was, new in matching.pairs.items()}
            outline.doubts.update((was.key, found) for was, found in matching.doubts.items())
            # The key of a call at which nothing waits only enters the ids of sends, as their content does.
            copies = {new: was for was, new in matching.twins.items() if _is_plain_call(was, previous)}
        else:
            flow.origin = next(name for name in _variants(flow.name, 0) if name not in origins)
            origins.add(flow.origin)
        left = [block for block in flow.blocks if block not in sources and block not in copies]
        sources.update(_restored_blocks(flow, left, previous.retired))
        has_past = previous.forgotten or any(key[0] == flow.origin for key in taken)
        for block in flow.blocks:
            if was := sources.get(block):
                block.key, block.first_id = was.key, was.first_id
            elif has_past:
                block.key = copies[block].key if block in copies else _new_key(block, flow, taken, previous)
                # No node has such an id, so its sends cannot pass for those of the block that stood there.
                block.first_id = f"+{block.key[1]}"
            else:
                block.key = (flow.origin, block.key[1])
            taken.add(block.key)


def _new_key(block: BlockOutline, flow: FlowOutline, taken: set[Key], previous: Outline) -> Key:
    if "storeKey" in block.facts:
        return flow.origin, block.key[1]
    label = f"{block.type}:{block.name}" if block.name else block.type
    claimed = {each.key[1] for each in flow.blocks if "storeKey" in each.facts}
    names = _variants(label, previous.forgotten)
    return next(
        (flow.origin, name) for name in names if (flow.origin, name) not in taken and name not in claimed
    )


def _variants(name: str, forgotten: int) -> Iterator[str]:
    """A key that has been forgotten was made while that count was lower, so it cannot be made again."""
    if forgotten:
        return (f"{name}~{forgotten}.{number}" for number in count(1))
    return chain([name], (f"{name}~{number}" for number in count(2)))


def _is_plain_call(block: BlockOutline, outline: Outline) -> bool:
    if not block.calls:
        return False
    called = outline.flows[block.calls].blocks
    return not any(each.waits or (each.calls and not _is_plain_call(each, outline)) for each in called)


def _restored_blocks(
    flow: FlowOutline, new: list[BlockOutline], retired: Iterable[BlockOutline]
) -> dict[BlockOutline, BlockOutline]:
    """The retired block that each new one is: by its name, or by its content and one of its neighbours."""
    around = dict(_neighbours(flow.chains))
    claimed = {block.key[1] for block in flow.blocks if "storeKey" in block.facts}
    olds = [block for block in retired if block.key[0] == flow.origin and block.key[1] not in claimed]
    news = [block for block in new if "storeKey" not in block.facts]
    found: dict[BlockOutline, BlockOutline] = {}

    def beside(block: BlockOutline) -> list[str]:
        return block.neighbours or around[block]

    for trait in (
        lambda block: block.name and (block.type, block.name),
        lambda block: not block.name and tuple(beside(block)),
        lambda block: not block.name and tuple(beside(block)[:2]),
        lambda block: not block.name and tuple(beside(block)[1:]),
        # flowless 0.2 recorded nothing else of a block.
        lambda block: (block in around or not block.settings) and block.key[1],
    ):
        left = [old for old in olds if old not in found.values()], [it for it in news if it not in found]
        for same_olds, same_news in alike(*left, trait):
            if len(same_olds) == len(same_news):
                found.update(zip(same_news, same_olds, strict=True))
    return found


def _retired(flow: FlowOutline, live: set[Key]) -> Iterator[BlockOutline]:
    for block, neighbours in _neighbours(flow.chains):
        if block.key not in live:
            yield replace(block, chains=[], facts={}, neighbours=neighbours, source=None)


def _neighbours(chains: list[ChainOutline]) -> Iterator[tuple[BlockOutline, list[str]]]:
    for each in chains:
        contents = [each.label, *(block.content for block in each.blocks), each.label]
        for index, block in enumerate(each.blocks):
            yield block, contents[index : index + 3]
            yield from _neighbours(block.chains)
