"""The `file` source: each record of each version of a file runs once."""

import json
import random
import tracemalloc
from statistics import quantiles

import pytest

import flowless
from flowless.compiler.compile import compile_service
from flowless.components.files.driver import announce
from flowless.runtime.formats import inputs
from tests.components.files.file_service import write
from tests.support.aws_calls import intercepting, recording, refused
from tests.support.flows import problems_of, write_service


def test_one_file_at_a_time_is_refused_and_not_ignored(tmp_path):
    (problem,) = problems_of(write(tmp_path, "{type: log}", "", "\n  workers: 1,"))
    assert problem.startswith("3:12: a file source cannot take one file at a time")
    assert flowless.load(write(tmp_path, "{type: log}", "", "workers: 2,")).flows == ["f"]


def test_a_folder_cannot_be_deployed(tmp_path):
    flows = (
        (write(tmp_path, "{type: log}", "") / "flows.yaml").read_text().replace("s3://box/data", "./inbox")
    )
    with pytest.raises(flowless.LoadError, match="must be s3://bucket/prefix"):
        compile_service(write_service(tmp_path, flows), purpose="build")


class Watch:
    """A flow with a file source, and the runs that it has made."""

    def __init__(self, folder, source, blocks="{type: filter, condition: 'true'}", more="", **files):
        self.folder = folder
        self.service = flowless.load(write(folder, blocks, source, more, **files))
        self.world, self.runs = self.service.world, []
        self.world.write_log = lambda line: None
        self.world.on_run = lambda run: self.runs.append(
            (run.event_id, dict(run.message.vars), run.message.body)
        )

    def put(self, name, text=None):
        if text is not None:
            (self.folder / "files" / name).parent.mkdir(exist_ok=True)
            (self.folder / "files" / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        announce(self.world, self.service.function("f"), name)
        self.world.settle()

    @property
    def bodies(self):
        return [body for *_, body in self.runs]


def test_each_version_of_a_matching_file_is_read_once(tmp_path):
    watch = Watch(tmp_path, "pattern: 'in/*.json'")
    for name, text in (
        ("in/a.json", "1"),
        ("in/a.json", None),
        ("in/a.txt", "2"),
        ("in/.a.json", "3"),
        ("in/a.json", "44"),
    ):
        watch.put(name, text)
    assert [run[1:] for run in watch.runs] == [
        ({"filePath": "in/a.json"}, 1),
        ({"filePath": "in/a.json"}, 44),
    ]


def test_a_bad_record_is_dead_lettered_alone(tmp_path):
    watch = Watch(tmp_path, "format: jsonl", "{type: set-payload, value: '10 / int(body)'}")
    watch.put("a.jsonl", "1\n{oops\n\n0\n5\n")
    assert [(run[1]["fileLine"], run[2]) for run in watch.runs] == [(1, 1), (4, 0), (5, 5)]
    unreadable, failed = watch.world.dead_letters()
    assert (unreadable.body, unreadable.error.partition(": ")[0]) == ("{oops", "a.jsonl:2")
    assert (failed.body, failed.vars["fileLine"], failed.block, failed.attempts) == (0, 4, "set-payload", 1)
    watch.world.redrive()
    watch.world.settle()
    assert watch.runs[3:] == [watch.runs[1]]
    places = [letter.error.partition(": ")[0] for letter in (failed, *watch.world.dead_letters())]
    assert sorted(places) == ["a.jsonl:2", "a.jsonl:4", "a.jsonl:4"]


def test_a_rejected_record_is_dead_lettered_alone(tmp_path):
    watch = Watch(tmp_path, "format: jsonl", "{type: validate, rules: [{expr: body != 0, message: zero}]}")
    watch.put("a.jsonl", "1\n0\n5\n")
    for bodies in ([1, 0, 5], [1, 0, 5, 0]):
        [letter] = watch.world.dead_letters()
        assert letter.error == 'a.jsonl:2: rejected by block "validate" at f:process.0: zero'
        assert watch.bodies == bodies
        watch.world.redrive()
        watch.world.settle()


def test_a_file_whose_first_runs_all_fail_waits_for_a_redrive(tmp_path):
    watch = Watch(tmp_path, "format: csv", "{type: set-payload, value: body.sku}")
    watch.put("a.csv", "SKU\n" + "".join(f"{n}\n" for n in range(130)))
    *records, rest = watch.world.dead_letters()
    assert len(records) == 100 and "the rest is not read: a.csv:101: " in rest.error
    write(tmp_path, "{type: set-payload, value: body.SKU}", "format: csv")
    watch.world.replace([compile_service(tmp_path)])
    watch.runs.clear()
    watch.world.redrive()
    watch.world.settle()
    assert sorted(int(body["SKU"]) for body in watch.bodies) == list(range(130))


def test_a_record_that_may_pass_is_retried_behind_the_others(tmp_path):
    code = "seen = set()\ndef run(body):\n    if body == 'b' and body not in seen:\n        seen.add(body)\n        raise TimeoutError"
    watch = Watch(tmp_path, "format: lines", "{type: python, function: work.run}", **{"work.py": code})
    watch.put("a.txt", "a\nb\nc")
    assert (watch.bodies, watch.runs[1], watch.world.dead_letters()) == (list("abcb"), watch.runs[3], [])


def test_a_record_whose_retry_block_gave_up_is_not_tried_again(tmp_path):
    blocks = "{type: retry, maxAttempts: 2, process: [{type: fail, message: body, kind: intermittent}]}"
    watch = Watch(tmp_path, "format: lines", blocks)
    watch.put("a.txt", "a")
    assert (watch.bodies, [letter.attempts for letter in watch.world.dead_letters()]) == (["a"], [2])


def test_a_file_of_another_format_is_one_dead_letter(tmp_path):
    watch = Watch(tmp_path, "format: jsonl")
    watch.put("a.jsonl", "a,b\n" * 5000)
    (letter,) = watch.world.dead_letters()
    assert "100 records in a row make no sense: a.jsonl:1" in letter.error


def test_a_redrive_goes_on_where_a_wrong_charset_stopped_it(tmp_path):
    watch = Watch(tmp_path, "format: csv")
    watch.put("a.csv", "name\nAl\nZoë\nBo\n".encode("cp1252"))
    assert "a.csv:3: the text is not UTF-8" in watch.world.dead_letters()[0].error
    write(tmp_path, "{type: filter, condition: 'true'}", "format: csv, charset: windows-1252")
    watch.world.replace([compile_service(tmp_path)])
    watch.world.redrive()
    watch.world.settle()
    assert [body["name"] for body in watch.bodies] == ["Al", "Zoë", "Bo"]


def slow_watch(folder, seconds=7, source="format: lines"):
    watch = Watch(folder, f"{source}, timeout: 10s", more="aws: {timeout: 60s},")
    note, watch.invocations = watch.world.on_run, set()

    def on_run(run):
        note(run)
        watch.invocations.add(run.invocation)
        watch.world.clock.advance(seconds)

    watch.world.on_run = on_run
    return watch


def test_a_file_outlives_an_invocation(tmp_path):
    watch = slow_watch(tmp_path, source="format: csv, batchSize: 3")
    watch.put("a.csv", "n\n" + "".join(f"{n}\n" for n in range(100)))
    assert [int(row["n"]) for batch in watch.bodies for row in batch] == list(range(100))
    assert (len(watch.runs), len(watch.invocations) >= 5, watch.world.dead_letters()) == (34, True, [])


class Killed(BaseException):
    pass


@pytest.mark.parametrize("seed", range(3))
def test_no_record_is_lost_whatever_fails(tmp_path, seed):
    watch, rng = slow_watch(tmp_path), random.Random(seed)
    host = watch.world.host(watch.service.function("f"))
    call_handler = host.call

    def crashing(event):
        try:
            return call_handler(event)
        except Killed as killed:
            raise RuntimeError from killed

    def sabotage(call, proceed):
        luck = rng.random() if watch.runs else 1
        if luck < 0.05:
            raise refused(call)
        if luck < 0.1:
            raise Killed
        response = proceed()
        if luck < 0.2:
            raise Killed
        return response

    host.call = crashing
    with intercepting(sabotage):
        watch.put("a.txt", "".join(f"{n}\n" for n in range(20)))
    watch.world.redrive()
    watch.world.settle()
    assert list(dict.fromkeys(map(int, watch.bodies))) == list(range(20))
    assert len({(event_id, body) for event_id, _, body in watch.runs}) == 20
    assert len(watch.runs) < 30


@pytest.mark.slow
def test_memory_is_flat_from_10_to_100_megabytes(tmp_path):
    watch, counted, held, usual = Watch(tmp_path, "format: jsonl, batchSize: 20"), [], [], []

    def on_run(run):
        counted.append(len(run.message.body))
        held.append(tracemalloc.get_traced_memory()[0])

    watch.world.on_run = on_run
    watch.put("warm.jsonl", "1")
    line = json.dumps({"text": "x" * 9987}).encode() + b"\n"
    for megabytes in (10, 100):
        with open(tmp_path / "files/a.jsonl", "wb") as file:
            file.writelines(line for _ in range(megabytes * 100))
        held.clear()
        tracemalloc.start()
        watch.put("a.jsonl")
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 20_000_000
        # The peaks cannot be compared: the stand-in's server takes 10 MB for a moment after a request.
        usual.append(quantiles(held, n=10)[-1])
    (tmp_path / "files/a.jsonl").unlink()
    assert sum(counted) == 11_001
    assert usual[1] < usual[0] + 2_000_000 < 6_000_000


def test_on_s3_a_file_is_read_in_ranges_and_never_mixed_with_its_successor(tmp_path, monkeypatch):
    monkeypatch.setattr(inputs, "CHUNK_BYTES", 4)
    watch = Watch(tmp_path, "format: lines")
    function, aws = watch.service.function("f"), watch.world.aws
    host = watch.world.host(function)
    host.local = False
    host.wire(host.env)
    s3 = aws.client("s3")
    s3.create_bucket(Bucket="box")

    def upload(text):
        etag = s3.put_object(Bucket="box", Key="data/a b+ü.txt", Body=text)["ETag"].strip('"')
        event = {
            "detail": {
                "object": {"key": "data/a b+ü.txt", "size": len(text), "etag": etag, "sequencer": text}
            }
        }
        aws.client("sqs").send_message(
            QueueUrl=aws.queue_url(host.config["ownQueue"]["name"]), MessageBody=json.dumps(event)
        )

    upload("old\nfile\n")
    upload("one\ntwo\nthree")
    with recording() as calls:
        watch.world.settle()
    assert watch.bodies == ["one", "two", "three"]
    assert '"a b+ü.txt" was replaced or deleted' in watch.world.dead_letters()[0].error
    reads = [call.params for call in calls if call.operation == "GetObject"]
    assert ({read["ExpectedBucketOwner"] for read in reads}, reads[-1]["Range"]) == (
        {aws.account},
        "bytes=12-12",
    )


def test_records_run_side_by_side_over_several_turns_and_each_once(tmp_path, monkeypatch):
    monkeypatch.setattr("flowless.components.files.intake.SHARE_RUNS", 12)
    code = "import threading\nfour = threading.Barrier(4, timeout=20)\ndef meet(body): return four.wait() * 0 + body\n"
    blocks = "{type: python, function: together.meet}, {type: if, condition: body == 5, then: [{type: fail}]}"
    watch = Watch(tmp_path, "format: jsonl, concurrency: 4", blocks, **{"together.py": code})
    watch.put("a.jsonl", "\n".join(map(str, range(40))))
    assert sorted(watch.bodies) == list(range(40))
    assert [letter.body for letter in watch.world.dead_letters()] == [5]


def test_the_place_never_moves_past_a_record_that_could_not_be_handed_on(tmp_path):
    blocks = "{type: if, condition: body == 2, then: [{type: fail}]}"
    watch, refusals = Watch(tmp_path, "format: jsonl, concurrency: 4", blocks), [1]

    def refuse_a_dead_letter(call, proceed):
        if "-dlq" in call.params.get("QueueUrl", "") and refusals and refusals.pop():
            raise refused(call)
        return proceed()

    with intercepting(refuse_a_dead_letter):
        watch.put("a.jsonl", "\n".join(map(str, range(12))))
    assert [watch.bodies.count(n) for n in (0, 1, 2, 11)] == [1, 1, 2, 1]
    assert [letter.body for letter in watch.world.dead_letters()] == [2]


def test_workers_bound_the_records_in_flight(tmp_path):
    function = compile_service(write(tmp_path, "{type: log}", "concurrency: 5", "workers: 21,")).functions[
        "f"
    ]
    assert function.needs.queues.own.listeners == 4
    (problem,) = problems_of(write(tmp_path, "{type: log}", "concurrency: 5", "workers: 8,"))
    assert problem.endswith('"concurrency" can be 4 at most')
