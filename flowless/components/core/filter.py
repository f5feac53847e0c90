from __future__ import annotations

from flowless.plugin import SKIP, Condition, Halt, Message, Site, Step, block


def plan(site: Site) -> None:
    site.may_skip()
    if not site.block.is_followed:
        site.block.drop_advice = "or share it under processors:"


@block("filter", plan=plan, effect="")
def filter(condition: Condition) -> Step:
    """Drop the message unless a condition holds. A queue acknowledges it; an HTTP caller gets 204.

    Inside a `foreach` it skips only that element, and directly inside `paginate` that page.

    condition: Whether to go on.
    """

    def run(message: Message) -> Halt:
        return None if condition(message) else SKIP

    return run
