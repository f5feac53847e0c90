"""samples/nightly-sync against a paged API, a real PostgreSQL, and moto, on a clock that only the API moves."""

import gc
import json
import tracemalloc
from collections import Counter
from contextlib import ExitStack
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import parse_qsl, urlsplit

import pytest

from flowless.aws.stack.template import render
from flowless.compiler.compile import compile_service
from flowless.compiler.edits.effects import effects_of
from flowless.compiler.edits.keys import inherit
from flowless.compiler.edits.outline import outline_of
from flowless.compiler.edits.stores import Stores
from flowless.components.paging.stored import read_cursors, reset_cursors
from flowless.local.schedules import firings
from flowless.local.stranded import stores_of
from flowless.runtime.ticks import single_tick
from tests.support.aws_calls import intercepting, recording
from tests.support.aws_stub import Stub
from tests.support.environment import ROOT
from tests.support.postgres import Database, Proxy
from tests.support.state_world import StateWorld, fault_at

SAMPLE = ROOT / "samples/nightly-sync"
FLOWS = (SAMPLE / "sync.yaml").read_text()
EPOCH = "1970-01-01T00:00:00Z"
JSON = {"Content-Type": "application/json"}


def customer(number, **changes):
    return {"id": number, "name": f"c{number}", "balance": 1.5, **changes}


def pages_of(count, size=2):
    return [[customer(page * size + row) for row in range(size)] for page in range(count)]


class Job:
    def __init__(self, folder, db, stack, monkeypatch):
        self.db, self.folder = db, folder
        self.pages, self.seconds_a_page = pages_of(3), 1
        self.fetched, self.since, self.tokens = [], [], 0
        self.before_page = lambda page: None
        """May give an answer in place of the page."""
        self.proxy = stack.enter_context(Proxy(db.port))
        self.api = stack.enter_context(Stub(self._answer))
        for name, value in {
            "API_URL": self.api.url,
            "CLIENT_SECRET": "shh-shh",
            "DATABASE_URL": db.dsn(self.proxy.port),
        }.items():
            monkeypatch.setenv(name, value)
        self.world = StateWorld(folder, FLOWS)
        stack.callback(self.world.close)

    def _answer(self, request):
        if request.path == "/oauth/token":
            self.tokens += 1
            return 200, JSON, json.dumps({"access_token": f"t{self.tokens}", "expires_in": 10**8})
        query = dict(parse_qsl(urlsplit(request.path).query))
        page = int(query.get("cursor", 0))
        self.fetched.append(page)
        self.since.append(query["since"])
        self.world.clock.advance(self.seconds_a_page)
        if answer := self.before_page(page):
            return answer
        more = page + 1 < len(self.pages)
        link = {"Link": f'</customers?cursor={page + 1}>; rel="next"'} if more else {}
        return (
            200,
            JSON | link,
            json.dumps({"items": self.pages[page], "next": str(page + 1) if more else None}),
        )

    def once(self, page, answer):
        self.before_page = lambda at: answer() if at == page and self.fetched.count(page) == 1 else None

    def tick(self, settle=True):
        """The next scheduled run. Gives its time."""
        world, function = self.world, self.world.function("sync")
        at = next(firings(function, world.clock.time()))
        world.clock.advance(at - world.clock.time())
        world.host(function).call(single_tick(at))
        if settle:
            world.settle()
        return at

    def change(self, old, new):
        assert old in FLOWS
        self.world.redeploy(FLOWS.replace(old, new))

    @property
    def watermark(self):
        """What the next run would ask for."""
        found = [run.message.vars["startedAt"] for run in self.world.runs_of("sync") if run.outcome == "ok"]
        stored = json.dumps(
            [item for item in self.world.items() if not item["pk"]["S"].startswith(("cursor#", "inbox#"))]
        )
        kept = [text for text in found if text in stored]
        assert kept or "watermark" not in stored
        return datetime.fromisoformat(kept[-1]).timestamp() if kept else None

    @property
    def cursor(self):
        world = self.world
        (found,) = read_cursors(stores_of(world.services[0], world.account), "sync", world.clock.time())
        return found

    def files(self, pattern):
        return sorted((self.folder / ".flowless/files").glob(f"*/pages/{pattern}"))

    def items(self):
        return self.world.aws.client("dynamodb").scan(TableName="customers")["Items"]

    def assert_complete(self):
        ids = sorted(row["id"] for page in self.pages for row in page)
        assert [found for (found,) in self.db.query("SELECT id FROM customers ORDER BY id")] == ids
        assert sorted(int(item["id"]["N"]) for item in self.items()) == ids
        last_run = self.files("2*")[-1]
        assert {path.stem: json.loads(path.read_text())["items"] for path in last_run.iterdir()} == {
            str(number): page for number, page in enumerate(self.pages, 1)
        }
        assert self.world.dead_letters() == []


@pytest.fixture(scope="module")
def db():
    database = Database()
    database.query((SAMPLE / "schema.sql").read_text())
    return database


@pytest.fixture
def job(tmp_path, db, monkeypatch):
    db.query("TRUNCATE customers")
    with ExitStack() as stack:
        yield Job(tmp_path, db, stack, monkeypatch)


def test_a_run_spans_many_invocations_and_then_stores_its_start_time(job):
    job.pages, job.seconds_a_page = pages_of(40), 20
    job.change("timeout: 15m", "timeout: 70s")
    marks = []
    job.before_page = lambda page: marks.append(job.watermark) if page == 39 else None
    started = job.tick()
    job.assert_complete()
    outcomes = Counter(run.outcome for run in job.world.runs)
    assert (set(outcomes), outcomes["parked"] > 16, job.fetched) == ({"parked", "ok"}, True, list(range(40)))
    assert (marks, job.watermark) == ([None], pytest.approx(started, abs=1))
    job.pages = [[]]
    job.tick()
    assert (set(job.since[:-1]), datetime.fromisoformat(job.since[-1]).timestamp()) == (
        {EPOCH},
        pytest.approx(started, abs=1),
    )


def test_memory_is_flat_from_10_to_100_pages(job):
    job.tick()
    job.pages = [[customer(number, notes="x" * 50_000) for number in range(2)]] * 100
    held = {}

    def measure(page):
        job.api.requests.clear()
        if page in (9, 99):
            gc.collect()
            held[page] = tracemalloc.get_traced_memory()[0]

    job.before_page = measure
    tracemalloc.start()
    try:
        # moto would keep the rows in this process.
        with intercepting(lambda call, proceed: {} if call.operation == "BatchWriteItem" else proceed()):
            job.tick()
    finally:
        tracemalloc.stop()
    assert len(job.files("*/100.json")) == 1
    # The pages in between come to 9 MB.
    assert held[99] - held[9] < 1_500_000


def test_a_crash_at_any_point_repeats_at_most_one_page(job):
    job.pages = pages_of(2)
    job.tick()
    job.tick(settle=False)
    with recording() as calls:
        job.world.settle()
    fetched_at = []
    job.before_page = lambda page: fetched_at.append(job.world.clock.time())
    for position in range(len(calls)):
        job.db.query("TRUNCATE customers")
        job.fetched.clear()
        runs_before = len(job.files("2*"))
        fetched_at.clear()
        due = job.tick(settle=False)
        with fault_at(position, "crash after" if position % 2 else "crash before"):
            job.world.settle()
        job.assert_complete()
        assert job.fetched in ([0, 1], [0, 0, 1], [0, 1, 1]), position
        assert len(job.files("2*")) == runs_before + 1
        assert due - 1 < job.watermark < fetched_at[0], position


def test_a_second_start_during_a_run_is_dropped(job):
    job.once(1, lambda: (429, {"Retry-After": "1800"}, ""))
    at = job.tick(settle=False)
    job.world.settle(horizon=60)
    job.world.host(job.world.function("sync")).call(single_tick(at))
    job.world.settle(horizon=60)
    assert job.world.run("sync").status == "dropped"
    assert job.world.logged("a run with this key is under way")
    job.world.settle()
    job.assert_complete()
    assert job.fetched == [0, 1, 1, 2]


def test_a_worker_that_lost_its_lease_cannot_move_the_cursor(job):
    def stall():
        # Another worker finds the lease run out, and gets one page further before the API fails it.
        job.world.clock.advance(1000)
        job.before_page = lambda page: (400, {}, "") if page == 3 else None
        assert job.world.run("sync").status == "failed"

    job.pages = pages_of(5)
    job.change("      maxResponseBytes:", "      timeout: 14m\n      maxResponseBytes:")
    job.once(1, stall)
    job.tick(settle=False)
    job.world.handle("sync", *job.world.receive("sync"))
    assert (job.fetched, job.cursor["pages"]) == ([0, 1, 1, 2, 3], 3)


def test_a_long_retry_after_holds_no_function(job):
    job.once(1, lambda: (429, {"Retry-After": "1800"}, ""))
    job.tick()
    job.assert_complete()
    first, second = job.world.times_of("sync")
    assert ([run.outcome for run in job.world.runs], second - first >= 1800) == (["deferred", "ok"], True)


def test_an_expired_token_is_renewed_once(job):
    job.once(1, lambda: (401, {}, ""))
    job.tick()
    job.assert_complete()
    assert (job.fetched, job.tokens) == ([0, 1, 1, 2], 2)


@pytest.mark.parametrize(
    "cursor",
    [
        "body.next",
        """'regex.extract(vars.headers.?link.orValue(""), "cursor=([0-9]+)>; rel=.next").orValue(null)'""",
        "'vars.page < 3 ? vars.page : null'",
    ],
    ids=["body", "link", "offset"],
)
def test_the_cursor_may_come_from_anywhere_and_an_empty_page_goes_on(job, cursor):
    job.pages[1] = []
    flows = FLOWS.replace("next: body.next\n", f"next: {cursor}\n")
    job.world.redeploy(flows.replace("name: fetch\n", "name: fetch\n                headersVar: headers\n"))
    job.tick()
    job.assert_complete()


@pytest.mark.parametrize(
    ("old", "new", "answer", "error"),
    [
        ("", "", {"items": [], "next": "1"}, "has been used before"),
        ("name: pages\n", "name: pages\n        maxPages: 2\n", {"items": [], "next": "2"}, "maxPages"),
        ("5242880", "1000", {"items": pages_of(1, 50)[0]}, "maxResponseBytes"),
    ],
)
def test_paging_that_goes_wrong_fails_the_run(job, old, new, answer, error):
    job.change(old, new)
    job.before_page = lambda page: (200, JSON, json.dumps(answer)) if page == 1 else None
    job.tick()
    (letter,) = job.world.dead_letters()
    assert (error in letter.error, job.watermark, job.db.query("SELECT count(*) FROM customers")) == (
        True,
        None,
        [(2,)],
    )


@pytest.mark.parametrize("way", ["redrive", "tick"])
def test_after_an_outage_of_postgres_the_run_goes_on_from_its_page(job, way):
    job.once(1, lambda: setattr(job.proxy, "down", True))
    started = job.tick()
    (letter,) = job.world.dead_letters()
    assert ("page 2: " in letter.error, letter.attempts, job.watermark) == (True, 5, None)
    job.proxy.down, job.before_page = False, lambda page: None
    job.fetched.clear()
    if way == "tick":
        job.tick()
        assert job.fetched == [1, 2]
    else:
        job.world.redrive()
        job.world.settle()
        job.assert_complete()
        assert job.fetched == [1, 2]
    assert (job.watermark, job.db.query("SELECT count(*) FROM customers")) == (
        pytest.approx(started, abs=1),
        [(6,)],
    )


def test_an_operator_can_reset_a_cursor_that_has_expired(job):
    job.once(1, lambda: (410, {}, "cursor expired"))
    job.tick()
    assert (job.cursor["state"], job.cursor["pages"]) == ("interrupted", 1)
    assert reset_cursors(stores_of(job.world.services[0], job.world.account), "sync") == 1
    started = job.tick()
    assert (job.fetched, set(job.since), job.watermark) == (
        [0, 1, 0, 1, 2],
        {EPOCH},
        pytest.approx(started, abs=1),
    )


def test_a_malformed_row_is_rejected_and_the_rest_load(job):
    job.pages = [[], [*pages_of(1, 498)[0], customer(7, name="later"), customer(999, balance="n/a")]]
    held_back = []

    def leave_some(call, proceed):
        if call.operation != "BatchWriteItem" or held_back:
            return proceed()
        batch = call.params["RequestItems"]["customers"]
        held_back.extend(batch[5:])
        del batch[5:]
        return {**proceed(), "UnprocessedItems": {"customers": held_back}}

    with intercepting(leave_some):
        job.tick()
    (reject,) = job.files("rejects/*")
    assert json.loads(reject.read_text()) == {
        "page": 2,
        "reason": "no decimal balance",
        "row": job.pages[1][-1],
    }
    names = {int(item["id"]["N"]): item["name"]["S"] for item in job.items()}
    assert (len(names), names[7]) == (498, "later")
    assert dict(job.db.query("SELECT id, name FROM customers")) == names


def test_a_page_is_one_transaction_with_exact_numbers(job):
    rows = [
        customer(2**63 - 1, balance=1234567890123.45, name="'); DROP TABLE customers; --"),
        customer(2**53 + 1, balance="12345678901234567890.123456789"),
    ]
    job.pages = [rows, [customer(1), customer(2**63)]]
    job.tick()
    assert job.db.query("SELECT id, name, balance FROM customers ORDER BY id DESC") == [
        (row["id"], row["name"], Decimal(str(row["balance"]))) for row in rows
    ]
    assert job.db.query("SELECT count(DISTINCT xmin::text) FROM customers") == [(1,)]
    assert {"N": str(2**63 - 1)} in [item["id"] for item in job.items()]


def test_a_deploy_in_mid_run_resumes_on_the_new_code(job):
    job.once(1, lambda: (429, {"Retry-After": "1800"}, ""))
    job.tick(settle=False)
    job.world.settle(horizon=60)
    flows = FLOWS.replace("row.id, row.name,", "row.id, row.name.upperAscii(),")
    job.world.redeploy(
        flows.replace("      - type: paginate\n", "      - {type: log}\n      - type: paginate\n")
    )
    job.world.settle()
    assert [name for (name,) in job.db.query("SELECT name FROM customers ORDER BY id")] == [
        "c0",
        "c1",
        "C2",
        "C3",
        "C4",
        "C5",
    ]


def test_the_plan_warns_when_the_paging_block_goes(tmp_path):
    start, end = FLOWS.index("      - type: paginate"), FLOWS.index("      - {type: object-write")
    (tmp_path / "sync.yaml").write_text(FLOWS[:start] + FLOWS[end:])
    old = outline_of(compile_service(SAMPLE, purpose="build"))
    new = inherit(compile_service(tmp_path, purpose="build"), old)
    notes = effects_of(old, new, Stores(None, None, lambda queue: 0)).notes
    assert 'paginate "pages"' in notes[-1] and "the time of its last success" in notes[-1]


@pytest.mark.parametrize("day", ["2037-03-27", "2037-10-23"])
def test_daylight_saving_nights_lose_no_changes(job, day):
    job.pages = [[]]
    job.world.clock.advance(datetime.fromisoformat(f"{day}T12:00Z").timestamp() - job.world.clock.time())
    starts = [job.tick() for _ in range(4)]
    asked = [datetime.fromisoformat(text).timestamp() for text in job.since[1:]]
    assert asked == pytest.approx(starts[:-1], abs=1)
    hours = {datetime.fromtimestamp(at, UTC).hour for at in starts}
    assert hours == {0, 1}


def test_progress_can_be_seen_and_a_stale_job_raises_an_alarm(job):
    seen = []
    started = job.tick()
    job.before_page = lambda page: seen.append(job.cursor) if page == 2 else None
    job.tick()
    assert (seen[0]["state"], seen[0]["pages"]) == ("running", 2)
    assert seen[0]["lastSuccess"] == pytest.approx(started, abs=10)
    resources = render(compile_service(SAMPLE, "prod", "build"))["Resources"].values()
    alarms = [found["Properties"] for found in resources if found["Type"] == "AWS::CloudWatch::Alarm"]
    (stale,) = [alarm for alarm in alarms if alarm.get("TreatMissingData") == "breaching"]
    assert stale["Period"] * stale["EvaluationPeriods"] == 26 * 3600
