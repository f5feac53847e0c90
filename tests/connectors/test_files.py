import csv
import io
import json
import random
import tracemalloc
from statistics import quantiles

import pytest

import flowless
from flowless.compiler.compile import compile_service
from flowless.local.dev.drivers.file import announce
from flowless.runtime.data import records
from flowless.runtime.data.records import Layout, Records
from tests.support.aws_calls import intercepting, recording, refused
from tests.support.flows import problems_of, write_service

CONNECTOR = "connectors: [{name: files, type: file, settings: {root: 's3://box/data', localRoot: files}}]\n"


def write(folder, blocks, source=None, more="", **files):
    source = f"source: {{type: file, settings: {{{source}}}}}," if source is not None else ""
    (folder / "files").mkdir(exist_ok=True)
    return write_service(
        folder, f"{CONNECTOR}flows: [{{name: f, {source} {more} process: [{blocks}]}}]", **files
    )


def read(folder, data, settings="format: csv", name="a.csv"):
    write(folder, f"{{type: file-read, connector: files, path: body, {settings}}}")
    (folder / "files" / name).write_bytes(data if isinstance(data, bytes) else data.encode())
    result = flowless.load(folder).invoke("f", name)
    return result.error or result.body


PEOPLE = [{"id": "007", "name": "Zoë", "note": "a, b; c"}, {"id": "2", "name": "Li", "note": ""}]
CLEAN = 'id,name,note\n007,Zoë,"a, b; c"\n2,Li,\n'


@pytest.mark.parametrize(
    "data",
    [
        CLEAN,
        CLEAN.rstrip("\n"),
        CLEAN.replace("\n", "\r\n") + "\x1a",
        CLEAN.replace("\n", "\r"),
        *(CLEAN.encode(codec) for codec in ("utf-8-sig", "utf-16", "utf-16-be")),
        "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
        CLEAN.replace("\n", ",,\n"),
        'id;name;note\n007;Zoë;"a, b; c"\n2;Li;\n',
        "id\tname\tnote\n007\tZoë\ta, b; c\n2\tLi\t\n",
        "sep=|\r\nid|name|note\n007|Zoë|a, b; c\n2|Li|\n",
        'id, name, note\n007, Zoë, "a, b; c"\n2, Li, \n',
        '"id ","name","note"\n"007","Zoë","a, b; c"\nid ,name,note\n"2","Li",""\n',
    ],
)
def test_csv_reads_alike_however_it_was_saved(tmp_path, data):
    assert read(tmp_path, data) == PEOPLE


@pytest.mark.parametrize(
    ("data", "cause", "cure"),
    [
        (CLEAN.encode("cp1252"), "a.csv:2: the text is not UTF-8", "charset: windows-1252"),
        ("Staff list\n\n" + CLEAN, 'if the header is line 3, set "skipLines" to 2', "skipLines: 2"),
        ("Staff list,,\n,,\n" + CLEAN, 'set "skipLines" to 2', "skipLines: 2"),
        (
            CLEAN.replace("note", "id"),
            'a.csv:1: 2 columns are named "id"',
            "skipLines: 1, columns: [id, name, note]",
        ),
        ("a,b;c\n1,2;3\n", "may be split by ',' or ';'", None),
        ("Sales, May\nid;sum\n1;2,5\n2;3,5\n", "may be split by ',' or ';'", None),
        ("Sales, May\nid;name;sum\n1;Al;2,5\n2;Bo;3\n", 'set "skipLines" to 1', None),
        ("1,2\n3,4\n", "holds only numbers", None),
        (CLEAN + "Total: 2\n", "a.csv:4: the row has 1 cells, and there are 3 columns", None),
        (CLEAN + '3,"Bo,\n4,Al,\n', "a.csv:4: a quote that opens in this row is never closed", None),
        (CLEAN + '3,"Bo" B,\n', "a.csv:4: text follows a closing quote", None),
        (b"PK\x03\x04....", "is a workbook or a zip", None),
    ],
)
def test_a_doubtful_csv_names_the_cause(tmp_path, data, cause, cure):
    assert cause in read(tmp_path, data)
    if cure:
        assert read(tmp_path, data, f"format: csv, {cure}") == PEOPLE


def test_other_formats(tmp_path):
    text = '\ufeff{"id": 9007199254740993}\r\n\r\n"a\u2028b"'
    assert read(tmp_path, text, "format: jsonl") == [{"id": 9007199254740993}, "a\u2028b"]
    assert read(tmp_path, " a \r\n\nb", "format: lines") == [" a ", "b"]
    assert "a.csv:2: the line is not JSON" in read(tmp_path, "1\n{x}", "format: jsonl")
    assert "this JSON spans lines" in read(tmp_path, "[\n 1\n]", "format: jsonl")
    assert read(tmp_path, '{"a": "ü"}'.encode("utf-16"), "", "a.JSON") == {"a": "ü"}
    assert read(tmp_path, "\ufeffa\r\n", "") == {"contentType": "text/csv", "rawData": "a\r\n"}
    assert "has 4 bytes, and maxBytes is 3" in read(tmp_path, "abcd", "maxBytes: 3")
    assert "4,194,304 characters or more" in read(tmp_path, "x" * 5_000_000, "format: lines")


@pytest.mark.parametrize("codec", ["utf-8", "utf-8-sig", "utf-16", "gb18030"])
def test_reading_can_resume_after_any_row(monkeypatch, codec):
    monkeypatch.setattr(records, "CHUNK_BYTES", 37)
    rng = random.Random(codec)
    rows = [
        {key: "x" + "".join(rng.choices('a,;"\r\n 漢😀', k=rng.randrange(9))) for key in "abc"}
        for _ in range(40)
    ]
    writer = csv.DictWriter(text := io.StringIO(), "abc", delimiter=rng.choice(",;\t"))
    writer.writeheader()
    writer.writerows(rows)
    data, found, place = text.getvalue().encode(codec), [], None
    for _ in rows:
        reader = Records(
            "a.csv", lambda at, n: data[at : at + n], len(data), Layout("csv", codec, 0, "", None)
        )
        reader.offset, reader.line = place or (reader.offset, reader.line)
        found.append(next(iter(reader))[1])
        place = reader.offset, reader.line
    assert (found, reader.offset) == (rows, len(data))


def test_binary_files_are_copied_exactly(tmp_path):
    blocks = """{type: file-read, connector: files, path: body}, {type: file-write, connector: files, path: '"x/y/copy"'}"""
    write(tmp_path, blocks)
    (tmp_path / "files/a.bin").write_bytes(bytes(range(256)))
    assert flowless.load(tmp_path).invoke("f", "./a.bin").error is None
    assert [path.read_bytes() for path in (tmp_path / "files/x/y").iterdir()] == [bytes(range(256))]


@pytest.mark.parametrize("block", ["file-read", "file-write"])
def test_no_path_leaves_the_root(tmp_path, block):
    write(tmp_path, f"{{type: {block}, connector: files, path: body}}", **{"files-secret/a.txt": "kept"})
    (tmp_path / "files/link").symlink_to(tmp_path / "files-secret")
    service, secret = flowless.load(tmp_path), tmp_path / "files-secret/a.txt"
    for path in ("../files-secret/a.txt", "a/../../files-secret/a.txt", str(secret), "link/a.txt"):
        assert "leaves the connector's root" in service.invoke("f", path).error
    for path in ("", ".", "a/", "a//b", "..\\files-secret\\a.txt", "a\0"):
        assert "does not name a file" in service.invoke("f", path).error
    assert secret.read_text() == "kept"


@pytest.mark.parametrize(
    ("pattern", "path", "refused"),
    [
        ("**", '"out/" + vars.filePath', True),
        ("in/*.csv", "vars.filePath", True),
        ("in/*.csv", '"./in/a.CSV"', True),
        ("in/**", '"in/done/" + vars.filePath', True),
        ("in/*.csv", 'body.x ? "out/a" : "in/a.csv"', True),
        ("in/*.csv", '"out/" + vars.filePath', False),
        ("in/*.csv", 'vars.filePath + ".json"', False),
        ("*.csv", '"done/" + vars.filePath', False),
        ("in/*.csv", '"in/summary.json"', False),
    ],
)
def test_a_flow_may_not_write_where_it_watches(tmp_path, pattern, path, refused):
    write(tmp_path, f"{{type: file-write, connector: files, path: '{path}'}}", f"pattern: '{pattern}'")
    if refused:
        assert "would read what it writes" in problems_of(tmp_path)[0]
    else:
        assert flowless.load(tmp_path).flows == ["f"]


@pytest.mark.parametrize(
    ("path", "reason"),
    [("in", "it is a folder"), ("in/a/b", "needs a folder"), ("in/a/b/c", "needs a folder")],
)
def test_a_write_that_a_folder_cannot_take_says_why(tmp_path, path, reason):
    folder = write(tmp_path, "{type: file-write, connector: files, path: body}", **{"files/in/a": ""})
    error = flowless.load(folder).invoke("f", path).error
    assert f'"{path}" cannot be written: ' in error and reason in error and str(tmp_path) not in error
    assert sorted(each.name for each in (tmp_path / "files").rglob("*")) == ["a", "in"]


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
    monkeypatch.setattr(records, "CHUNK_BYTES", 4)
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
