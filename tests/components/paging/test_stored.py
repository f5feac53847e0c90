"""What a paged run leaves in the table and the bucket."""

import pytest

from flowless.compiler.edits.outline import outline_of
from flowless.components.paging.stored import reset_cursors
from flowless.runtime.queues.limits import DAY, PARKED_MESSAGES
from tests.support.waiting_flows import QUEUE, service
from tests.support.waiting_flows import worlds as worlds

LARGE = {"pad": "x" * 150_000}
PAGE = "{type: log, name: page, message: string(vars.page)}"
BROKEN = "{type: if, condition: vars.page == 2, then: [{type: fail}]}"
DONE = "{type: log, name: done, message: string(size(toJson(body)) > 150000)}"
HTTP = "{type: http, settings: {path: /x}}"
BATCH = "{type: queue, settings: {subject: work, batch: {size: 5}}}"


def paging(more, source=QUEUE, settings=""):
    block = (
        f"{{type: paginate, next: 'vars.page < 3 ? vars.page : null', {settings} process: [{PAGE}, {more}]}}"
    )
    return service(f"{block}, {DONE}", source)


def let_days_pass(app, days):
    """As the table and the bucket would."""
    app.clock.advance(days * DAY)
    for key in app.objects(PARKED_MESSAGES):
        app.stores.bucket.delete(key)
    for item in app.items("cursor#"):
        if float(item.get("expires", {"N": "inf"})["N"]) < app.clock.time():
            app.stores.items.delete((item["pk"]["S"], item["sk"]["S"]))


def test_a_reset_deletes_the_large_message(world):
    app = world(paging(BROKEN), LARGE)
    app.settle()
    assert len(app.objects("waiting/paging/")) == 1
    assert (reset_cursors(app.stores, "work"), app.objects("waiting/paging/")) == (1, [])


def test_a_discard_lets_only_its_own_cursor_expire(world):
    app = world(paging(BROKEN), LARGE, LARGE)
    app.settle()
    flow = outline_of(app.services[0]).flows["work"]
    flow.blocks[0].state.discard(app.stores, flow, flow.blocks[0], {app.dead_letters()[0].event_id})
    assert sorted("expires" in item for item in app.items("cursor#")) == [False, True]
    assert len(app.objects("waiting/paging/")) == 1


@pytest.mark.parametrize(("source", "pages"), [(HTTP, [1, 2, 2, 3]), (BATCH, [1, 2, 1, 2, 3])])
def test_a_large_run_of_a_caller_or_a_batch_can_be_redriven_after_months(world, source, pages):
    # With this reserve, each page ends its invocation.
    settings = "reserve: 1h," if source == HTTP else ""
    app = world(paging(BROKEN, source, settings))
    app.start("work", LARGE) if source == HTTP else app.send(app.function("work"), LARGE)
    app.settle()
    let_days_pass(app, 60)
    app.redeploy(paging(BROKEN.replace("== 2", "== 9"), source, settings))
    assert app.redrive() == 1
    app.settle()
    assert (app.said("page"), app.said("done"), app.objects("waiting/paging/")) == (pages, ["true"], [])
