"""What an edit does to waiting messages: what the guards say, and what then happens."""

import pytest

from flowless.compiler.compile import compile_service
from flowless.compiler.edits import stores
from tests.support.aws_calls import recording
from tests.support.commands import command
from tests.support.flows import write_service
from tests.support.waiting_flows import AFTER, BEFORE, QUEUE, retry, service, until_attempt, worlds  # noqa: F401

WAIT = retry(until_attempt(2))
OTHER = "{type: log, message: '\"other\"'}"
BY_SIZE = "correlation: '\"all\"', completionSize: '3'"
BARRIER = "{type: barrier, timeout: 1h, await: [{flow: pay, key: string(body), by: string(body)}]}"
PAY = "- {name: pay, source: {type: queue, settings: {subject: pay}}, process: [" + OTHER + "]}\n"


def flow(*blocks):
    return service(", ".join(blocks))


def named(block, name):
    return f"{{name: {name}, {block[1:]}"


def when(*blocks, otherwise=""):
    return f"{{type: if, condition: 'true', then: [{', '.join(blocks)}], else: [{otherwise}]}}"


def each(*blocks, more=""):
    return f"{{type: foreach, items: '[1, 2]', body: [{', '.join(blocks)}], {more}}}"


def aggregate(settings=BY_SIZE):
    return f"{{type: aggregate, {settings}}}"


def waiting(world, text, *bodies):
    made = world(text, *(bodies or [1]))
    made.settle(horizon=0)
    return made


def stranded_by(world, text):
    return world.stranded_by([compile_service(write_service(world.folder, text))])


@pytest.mark.parametrize(
    "edited",
    [
        flow(BEFORE, WAIT, AFTER, retry(OTHER, "maxAttempts: 2")),
        flow(BEFORE, named(WAIT, "call"), AFTER),
        flow(OTHER, BEFORE, OTHER, WAIT, AFTER),
        flow(retry(OTHER), BEFORE, WAIT, AFTER),
        flow(BEFORE, retry(until_attempt(2), "initialDelay: 2m"), AFTER),
        flow(BEFORE, when(WAIT, AFTER)),
        flow(WAIT, AFTER),
        flow(BEFORE, WAIT, AFTER).replace("name: work", "name: labour"),
    ],
)
def test_after_a_harmless_edit_a_message_goes_on_where_it_was(world, edited):
    app = waiting(world, flow(BEFORE, WAIT, AFTER))
    with recording() as calls:
        assert stranded_by(app, edited) == []
    assert calls == []
    app.redeploy(edited)
    app.settle()
    assert (app.said("before"), app.said("tried"), len(app.said("after"))) == (["before"], [1, 2], 1)


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        ([BEFORE, WAIT, AFTER], [BEFORE, AFTER], "that block is gone"),
        ([BEFORE, WAIT], [BEFORE, WAIT, WAIT], "cannot tell whether it is now retry (flows.yaml:4) or retry"),
        ([BEFORE, WAIT], [BEFORE, each(WAIT)], "it is now inside foreach (flows.yaml:4)"),
        ([BEFORE, each(WAIT)], [BEFORE, WAIT], "it is no longer inside foreach"),
        ([BEFORE, each(WAIT)], [BEFORE, each(WAIT, more="mode: map")], "now keeps other state"),
        ([BEFORE, WAIT], [BEFORE, f"{{type: fork, branches: [[{WAIT}]]}}"], "cannot go on there"),
    ],
)
def test_a_message_that_cannot_go_on_is_named_and_becomes_a_dead_letter(world, before, after, why):
    app = waiting(world, flow(*before))
    [text] = stranded_by(app, flow(*after))
    assert 'in flow "work" holds 1 message, and' in text
    assert why in text.replace(f"{app.folder}/", "")
    app.redeploy(flow(*after))
    app.settle()
    assert (app.said("before"), app.said("tried"), len(app.dead_letters())) == (["before"], [1], 1)


def test_a_changed_source_can_strand_a_message_too(world):
    rival = f"- {{name: rival, source: {QUEUE}, process: [{OTHER}]}}\n"
    app = waiting(world, flow(WAIT))
    assert stranded_by(app, flow(WAIT) + rival) == []
    assert "could take them" in stranded_by(app, flow(WAIT).replace("name: work", "name: labour") + rival)[0]
    batches = flow(WAIT).replace("subject: work", "subject: work, batch: {size: 5}")
    assert "now takes batches" in stranded_by(app, batches)[0]


def test_the_same_edit_passes_once_the_message_has_finished(world):
    app = waiting(world, flow(BEFORE, WAIT, AFTER))
    app.settle()
    assert stranded_by(app, flow(BEFORE, AFTER)) == []


def test_only_the_block_at_which_it_waits_counts(world):
    first, later = retry(BEFORE), retry(AFTER)
    app = waiting(world, flow(first, WAIT, later))
    assert stranded_by(app, flow(WAIT)) == []


def test_a_dead_letter_counts_and_is_redriven_once_its_block_is_back(world):
    app = waiting(world, flow(BEFORE, WAIT, AFTER))
    app.redeploy(flow(BEFORE, AFTER))
    app.settle()
    app.redeploy(flow(OTHER, BEFORE, WAIT, AFTER))
    assert "holds 1 dead letter, and that block is gone" in stranded_by(app, flow(BEFORE, AFTER))[0]
    app.redrive()
    app.settle()
    assert (app.said("before"), len(app.said("after")), app.dead_letters()) == (["before"], 1, [])


CALL = "{type: flow-ref, flow: called}"


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        (
            flow(BEFORE, WAIT, AFTER),
            flow(WAIT, BEFORE, AFTER),
            'log "before" (flows.yaml:4), which they have',
        ),
        (flow(BEFORE, WAIT, AFTER), flow(BEFORE, AFTER, WAIT), "would be skipped"),
        (flow(BEFORE, WAIT), flow(retry(f"{BEFORE}, {until_attempt(2)}")), "would run again"),
        (flow(BEFORE, each(WAIT)), flow(each(BEFORE, WAIT)), "would run again"),
        (flow(each(BEFORE, WAIT)), flow(BEFORE, each(WAIT)), "would be skipped"),
        (flow(WAIT, when(AFTER)), flow(when(WAIT, AFTER)), "would be skipped"),
        (flow(when(WAIT, AFTER)), flow(when(AFTER, otherwise=WAIT)), "another branch"),
        (
            flow(BEFORE, WAIT),
            flow(WAIT, CALL) + f"- {{name: called, process: [{BEFORE}]}}\n",
            "would run again",
        ),
    ],
)
def test_a_block_that_moves_across_a_waiting_message_is_named(world, before, after, why):
    app = waiting(world, before)
    [text] = stranded_by(app, after)
    assert why in text.replace(f"{app.folder}/", "")


def test_a_wait_in_a_called_flow_follows_that_flows_edits(world):
    def calling(*blocks, name="called"):
        return flow(CALL.replace("called", name)) + f"- {{name: {name}, process: [{', '.join(blocks)}]}}\n"

    app = waiting(world, calling(BEFORE, WAIT))
    assert 'in flow "work", which calls "called", holds 1 message' in stranded_by(app, calling(BEFORE))[0]
    assert stranded_by(app, calling(BEFORE, WAIT, name="renamed")) == []
    app.redeploy(calling(BEFORE, WAIT, name="renamed"))
    app.settle()
    assert (app.said("before"), app.said("tried")) == (["before"], [1, 2])


@pytest.mark.parametrize(
    "edited",
    [
        flow(aggregate(), AFTER).replace("name: work", "name: collector"),
        flow(named(aggregate(), "rows"), AFTER),
        flow(OTHER, aggregate(f"{BY_SIZE}, completionTimeout: 1h"), AFTER),
    ],
)
def test_an_open_group_goes_on_after_a_rename(world, edited):
    app = waiting(world, flow(aggregate(), AFTER), 1, 2)
    assert stranded_by(app, edited) == []
    app.redeploy(edited)
    app.send(next(iter(app.services[0].functions.values())), 3)
    app.settle()
    assert [sorted(body) for body, _ in app.said("after")] == [[1, 2, 3]]


BY_RULE = "correlation: '\"all\"', completionExpression: body == 9"


@pytest.mark.parametrize(
    ("before", "after", "why"),
    [
        (BY_SIZE, None, "that block is gone"),
        (BY_SIZE, f"{BY_SIZE}, storeKey: afresh", "that block is gone"),
        (BY_SIZE, BY_SIZE.replace("all", "every"), "with another correlation"),
        (BY_SIZE, f"{BY_SIZE}, strategy: expression, expression: body", "with another strategy"),
        (BY_RULE, "correlation: '\"all\"', completionTimeout: 1h", "could not be completed"),
    ],
)
def test_open_groups_that_could_not_close_are_named(world, before, after, why):
    app = waiting(world, flow(aggregate(before), AFTER), 1, 2)
    [text] = stranded_by(app, flow(aggregate(after), AFTER) if after else flow(AFTER))
    assert "holds 2 messages in 1 open group" in text
    assert why in text


def test_another_size_matters_only_to_the_groups_of_a_split(world):
    app = waiting(world, flow(aggregate(), AFTER), 1, 2)
    assert stranded_by(app, flow(aggregate(BY_SIZE.replace("3", "4")), AFTER)) == []
    slow = f"{{type: if, condition: body == 2, then: [{WAIT}]}}"
    app = waiting(world, flow("{type: split}", slow, "{type: aggregate}", AFTER), [1, 2, 3])
    [text] = stranded_by(app, flow("{type: split}", slow, aggregate("completionSize: '2'"), AFTER))
    assert "2 messages in 1 open group, and after the change to completionSize" in text


def test_a_barriers_waiter_is_counted_in_the_internal_queue(world):
    text = flow(BARRIER, AFTER) + PAY
    app = waiting(world, text)
    [gone] = stranded_by(app, flow("{type: split}", AFTER) + PAY)
    assert "up to 1 message (those in queue resume:work" in gone
    [deaf] = stranded_by(app, text.replace("flow: pay", "flow: bill").replace("name: pay", "name: bill"))
    assert 'would no longer hear of flow "pay"' in deaf
    [removed] = stranded_by(app, text.replace("name: work", "name: labour"))
    assert removed.startswith("queue resume:work is removed")


def test_an_unfinished_paged_run_is_named(world):
    pages = f"{{type: paginate, next: 'null', process: [{WAIT}]}}"
    app = waiting(world, flow(pages, AFTER))
    assert "1 unfinished run" in stranded_by(app, flow("{type: split}", AFTER))[0]


def test_a_table_that_is_too_large_to_look_through_counts_the_queue(world, monkeypatch):
    app = waiting(world, flow(BEFORE, WAIT))
    filler = {"pk": {"S": "filler"}, "text": {"S": "x" * 390_000}}
    for number in range(4):
        item = {**filler, "sk": {"S": str(number)}}
        app.aws.client("dynamodb").put_item(TableName=app.function("work").config["table"], Item=item)
    monkeypatch.setattr(stores, "MOST_PAGES", 1)
    assert "up to 1 message (the table is too large" in stranded_by(app, flow(BEFORE))[0]


def test_state_in_a_storage_folder_follows_a_renamed_block(tmp_path):
    def invoke(name):
        once = f"{{type: dedupe, name: {name}, key: body, process: [{OTHER}]}}"
        folder = write_service(tmp_path / "app", flow(once))
        arguments = ("invoke", folder, "--flow", "work", "--data", '"a"', "--storage-dir", tmp_path / "state")
        return "other" in command(*arguments).stderr

    assert [invoke("first"), invoke("second"), invoke("second")] == [True, False, False]
