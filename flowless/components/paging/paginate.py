from __future__ import annotations

from itertools import takewhile

from flowless.components.paging.paged_runs import PagedRun, Rules
from flowless.plugin import (
    NOTHING,
    Chain,
    Duration,
    Expr,
    Halt,
    Host,
    Loop,
    Message,
    Place,
    Setting,
    Site,
    Step,
    TextExpr,
    block,
)
from flowless.plugin.limits import PARKED_MESSAGES, WAITING
from flowless.plugin.waiting import kind_of, own_queue, version1

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated

    from flowless.plugin import Run
    from flowless.plugin.delivery import Delivery
    from flowless.plugin.planning import SubFlow


def plan(site: Site, *, process: SubFlow, scroll: bool) -> None:
    site.needs.waits.add(site, "stored")
    site.needs.waits.use_parked_objects(site)
    site.needs.state.use_bucket(f"{WAITING}paging/", "GetObject", "PutObject", "DeleteObject", "ListBucket")
    site.needs.state.use_bucket(PARKED_MESSAGES, "DeleteObject")
    site.needs.state.use_table("cursor#", "GetItem", "UpdateItem")
    site.count_calls("dynamodb:GetItem")
    site.count_calls("dynamodb:UpdateItem", lambda pages: pages + 1)
    site.needs.guarded["cursor"] = "cursor"
    # A tick is dropped while an earlier run holds the cursor, and that run may be stuck.
    site.needs.schedules.drop_succeeds = False
    process.resumable = process.takes_skips = True
    if scroll:
        _check_scroll(site)
    # What a split or an aggregate makes of a tick is no tick.
    before = takewhile(lambda block: block is not site.block, site.function.flow.walk())
    is_tick = not any(block.type in ("split", "aggregate") for block in before)
    site.provide(is_scheduled=is_tick and site.needs.schedules.schedule is not None)


def _check_scroll(site: Site) -> None:
    if site.settings.start:
        site.problem(
            'a scroll is opened by its first page, so that it can start again; remove "start"', "start"
        )
    calls = (block for block in site.settings.process.walk() if block.type in ("rest", "rest-dynamic"))
    around = next(calls, site.block)
    while around is not site.block and around.parent and around.parent.owner:
        around = around.parent.owner
        if around.type == "retry":
            text = "if this repeats a request whose answer was lost, the scroll skips a page"
            site.problems.add(around.at, f"{text}; put the retry around the paginate", "warning")


@block("paginate", plan=plan, state="flowless.components.paging.stored:CursorState")
def paginate(
    host: Host,
    place: Place,
    is_scheduled: Annotated[bool, Setting(planned=True)],
    process: Loop,
    next: Expr,
    key: TextExpr | None = None,
    start: Expr | None = None,
    scroll: Annotated[bool, Setting(fixed=True)] = False,
    max_pages: Annotated[int, Setting(least=1)] = 10_000,
    reserve: Duration | None = None,
    build_response: Chain = NOTHING,
) -> Step:
    """Run a sub-flow page by page, over as many invocations as that takes.

    Each page starts with the incoming body, `vars.cursor` and `vars.page` (from 1). Other variables carry
    over, and are saved with the cursor after each page. So keep a page's rows in the body, or delete their
    variable at the end of the page. The [recipes](recipes.md#page-through-an-api) show each common kind of
    cursor.

    A crash repeats one page at most, so make the page's writes safe to repeat. A run that fails keeps its
    cursor, and a retry or a redrive goes on from there. So does an HTTP request with a `key`, if it is sent
    again with the same body and variables. `dlq redrive --from-start` begins at the first page.

    In a cron flow, a tick that comes while the run is under way is skipped. The tick after a failed run goes
    on from its page, with the variables and the event id of the tick that began it.

    process: Handles one page. After a crash it can run again for the same page. A `filter` or `dedupe` skips
        the rest of the page. Any other drop, or a stop, ends the run and forgets its cursor, unless it is a
        rejection that makes a dead letter.
    next: The next page's cursor, read from the result of `process`. Null, false, or an empty text, list
        or map ends the run, and the flow goes on with the incoming body. A cursor that comes round again is
        an error.
    key: Messages with the same key wait their turn, and page one after another, in no particular order unless
        their queue is FIFO. Without a key, each message has a run of its own. A cron flow has one run at a
        time for each key, or for the block.
    start: The first page's cursor. By default, null.
    scroll: The server keeps the position, and moves on with each request. The cursor may then repeat, and a
        run that has failed or crashed starts again at the first page, since no page can be fetched twice. It
        has the variables that it began with. Do not put a `retry` around the request, since a lost answer
        would be a lost page.
    maxPages: A run that needs more fails.
    reserve: The time that one page may need. With less left, the run goes on in a new invocation. By
        default 60s, or half of the invocation's time if that is less.
    buildResponse: Makes the caller's answer if the run is parked. Without it an HTTP caller gets 202.
    """
    rules = Rules(
        process=process,
        next=next,
        key=key,
        start=start,
        scroll=scroll,
        max_pages=max_pages,
        reserve=reserve,
        is_scheduled=is_scheduled,
    )

    def run(message: Message) -> Halt:
        # Inside this block, even a caller's message is stored for a long wait.
        message.lane.frames[-1].answer = build_response
        return PagedRun(message, place, rules).run()

    def resume_version1(delivery: Delivery) -> Run | None:
        # The rest of the paged run is in its cursor.
        state = {"name": delivery.sys["data"]["key"], "via": delivery.sys["data"]["via"]}
        return delivery.run(
            resumed=version1.inside(delivery.message(), place.key, "paginate", delivery.id, state)
        )

    own_queue(host).on(kind_of(place, host.config["flow"], version1.AGAIN), resume_version1)
    return run
