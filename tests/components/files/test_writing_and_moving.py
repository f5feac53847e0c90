"""`file-write` in each format, `file-list`, `file-move`, and a source that moves its files."""

import gzip
import json
import random

import pytest

import flowless
from flowless.compiler.compile import compile_service
from flowless.components.files import intake, stores
from flowless.components.files.stores import Folder
from flowless.runtime.formats import archives, inputs
from tests.components.files.file_service import write
from tests.components.files.test_file_source import Killed, Watch
from tests.runtime.formats.samples import unzipped, workbook, zipped
from tests.support.aws_calls import intercepting, recording, refused
from tests.support.flows import problems_of

ROWS = [{"b": "é", "a": 1}]
CSV = "b,a\r\né,1\r\n".encode()


def written(folder, name, body, settings=""):
    write(folder, f"{{type: file-write, connector: files, path: vars.name, {settings}}}")
    result = flowless.load(folder).invoke("f", body, vars={"name": name})
    return result.error or (folder / "files" / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "body", "settings", "data"),
    [
        ("a.dat", ROWS, "format: csv", CSV),
        ("a.tsv", ROWS, "format: csv, columns: [a, b]", "a\tb\r\n1\té\r\n".encode()),
        ("a.csv", ROWS, "delimiter: ';', charset: windows-1252", b"b;a\r\n\xe9;1\r\n"),
        ("a.csv", ROWS, "charset: utf-8-sig", b"\xef\xbb\xbf" + CSV),
        ("a.csv", ROWS, "format: json", '[{"a":1,"b":"é"}]'.encode()),
        ("a.ndjson", [1, {"a": "\n"}], "", b'1\n{"a":"\\n"}\n'),
        ("a", ["x", 1], "format: lines", b"x\n1\n"),
        (
            "a.xml",
            {"a": "é"},
            "charset: iso-8859-1",
            b'<?xml version="1.0" encoding="ISO-8859-1"?>\n<a>\xe9</a>\n',
        ),
        ("a", "R&D", """format: xml, content: '"<a>" + body + "</a>"'""", b"<a>R&amp;D</a>"),
        ("a.gz", "eA==", "format: bytes, content: base64.decode(body)", b"x"),
    ],
)
def test_a_value_is_written_in_its_format(tmp_path, name, body, settings, data):
    assert written(tmp_path, name, body, settings) == data


def test_a_name_asks_for_an_archive(tmp_path):
    assert gzip.decompress(written(tmp_path, "a.csv.gz", ROWS)) == CSV
    assert unzipped(written(tmp_path, "out/a.zip", ROWS, "format: csv")) == {"a.csv": CSV}
    assert (
        gzip.decompress(written(tmp_path, "a.csv.gz", "=1", """content: '"a,b\\n1," + body'"""))
        == b"a,b\n1,'=1"
    )
    block = """{type: file-read, connector: files, path: body}, {type: file-write, connector: files, path: '"b.gz"'}"""
    assert flowless.load(write(tmp_path, block)).invoke("f", "a.csv.gz").error is None
    assert (tmp_path / "files/b.gz").read_bytes() == (tmp_path / "files/a.csv.gz").read_bytes()


def test_what_a_format_or_charset_cannot_hold_fails(tmp_path):
    assert "line 2 has '漢', which latin1 cannot hold" in written(
        tmp_path, "a.csv", [{"a": "漢"}], "charset: latin1"
    )
    assert "item 1 holds a line break" in written(tmp_path, "a", ["x\ny"], "format: lines")


class Place:
    """The connector's files, in a folder or in the stand-in's S3."""

    def __init__(self, folder, service, on_s3):
        self.root, self.s3 = folder / "files", on_s3 and service.world.aws.client("s3")
        self.host = service.world.host(service.function("f"))
        if on_s3:
            self.host.local = False
            self.host.wire(self.host.env)
            self.s3.create_bucket(Bucket="box")

    def put(self, path, text):
        if self.s3:
            return self.s3.put_object(Bucket="box", Key=f"data/{path}", Body=text)["ETag"].strip('"')
        (self.root / path).parent.mkdir(parents=True, exist_ok=True)
        (self.root / path).write_text(text)

    def upload(self, path, text, sequencer="1"):
        found = {
            "key": f"data/{path}",
            "size": len(text),
            "etag": self.put(path, text),
            "sequencer": sequencer,
        }
        aws = self.host.aws
        url = aws.queue_url(self.host.config["ownQueue"]["name"])
        aws.client("sqs").send_message(QueueUrl=url, MessageBody=json.dumps({"detail": {"object": found}}))

    def files(self):
        if self.s3:
            keys = [each["Key"] for each in self.s3.list_objects_v2(Bucket="box").get("Contents", ())]
            return {
                key[5:]: self.s3.get_object(Bucket="box", Key=key)["Body"].read().decode() for key in keys
            }
        return {
            str(path.relative_to(self.root)): path.read_text()
            for path in self.root.rglob("*")
            if path.is_file()
        }


@pytest.mark.parametrize("on_s3", [False, True])
def test_files_are_listed(tmp_path, on_s3):
    blocks = """{type: file-list, connector: files, pattern: 'in/*.csv', as: flat},
        {type: file-list, connector: files, path: body, maxFiles: 3}"""
    with flowless.load(write(tmp_path, blocks)) as service:
        place = Place(tmp_path, service, on_s3)
        for path in ("in/b ü+.CSV", "in/a.csv", "in/old/c.csv", "in/.d.csv", "inner/e.csv"):
            place.put(path, "12")
        result = service.invoke("f", "in")
        assert [(file["path"], file["size"]) for file in result.vars["flat"]] == [
            ("in/a.csv", 2),
            ("in/b ü+.CSV", 2),
        ]
        assert [file["path"] for file in result.body] == ["in/a.csv", "in/b ü+.CSV", "in/old/c.csv"]
        assert flowless.compile_expression("timestamp(body.modified)")({"body": result.body[0]}).year > 2020
        assert service.invoke("f", "none/").body == []
        assert "than maxFiles, 3" in service.invoke("f", ".").error
        assert "escapes the connector root" in service.invoke("f", "../files").error


MOVE = "{type: file-move, connector: files, path: 'body[0]', to: 'body[1]'}"


@pytest.mark.parametrize("on_s3", [False, True])
def test_a_move_can_be_repeated(tmp_path, on_s3):
    with flowless.load(write(tmp_path, MOVE)) as service:
        place = Place(tmp_path, service, on_s3)
        place.put("in/a ü+?.txt", "new")
        place.put("done/a ü+?.txt", "old")
        for body in (["in/a ü+?.txt", "done/"], ["in/a ü+?.txt", "done/"], ["done/a ü+?.txt", "done/"]):
            assert (service.invoke("f", body).error, place.files()) == (None, {"done/a ü+?.txt": "new"})
        assert service.invoke("f", ["in/b", "done/"]).run.error.status == 404


@pytest.mark.slow
def test_a_large_object_is_moved_in_parts(tmp_path, monkeypatch):
    monkeypatch.setattr(stores, "_LARGEST_COPY", 5 << 20)
    with flowless.load(write(tmp_path, MOVE)) as service, recording() as calls:
        place, text = Place(tmp_path, service, True), "0123456" * 800_000
        place.put("a", text)
        assert service.invoke("f", ["a", "b"]).error is None
        assert place.files() == {"b": text}
    assert [call.operation for call in calls].count("UploadPartCopy") == 2


def test_a_test_case_moves_only_its_own_view_of_a_file(tmp_path):
    (tmp_path / "root").mkdir()
    (tmp_path / "root/a").write_text("x")
    folder = Folder(str(tmp_path / "root"), str(tmp_path / "scratch"))
    assert folder.move("a", "done/a") and not folder.exists("a")
    assert [file["path"] for file in folder.list("", True)] == ["done/a"]
    assert [path.name for path in (tmp_path / "root").iterdir()] == ["a"]


@pytest.mark.parametrize(
    ("blocks", "source", "problem"),
    [
        ("{type: log}", "moveTo: done", "would match the moved files again"),
        ("{type: log}", "pattern: 'in/**', moveTo: in/done", "would match the moved files again"),
        ("{type: log}", "pattern: 'in/*', moveTo: ../done", "is a folder under"),
        (
            """{type: file-move, connector: files, path: body, to: '"in/"'}""",
            "pattern: 'in/*.csv'",
            "for ever",
        ),
        ("{type: log}", "format: xml, batchSize: 2", "or xml with a recordPath"),
    ],
)
def test_settings_that_cannot_work_are_reported(tmp_path, blocks, source, problem):
    assert problem in str(problems_of(write(tmp_path, blocks, source)))


MOVING = "pattern: 'in/**', moveTo: done"


def test_a_file_is_moved_once_its_records_are_safe(tmp_path):
    watch = Watch(tmp_path, f"{MOVING}, format: jsonl", "{type: set-payload, value: '1 / int(body)'}")
    watch.put("in/a.jsonl", "1\n0\n")
    watch.put("in/b.jsonl", "[\n1]")
    assert Place(tmp_path, watch.service, False).files() == {"done/a.jsonl": "1\n0\n", "in/b.jsonl": "[\n1]"}
    assert len(watch.world.dead_letters()) == 2


def test_a_file_whose_only_run_failed_stays_until_a_redrive_succeeds(tmp_path):
    watch = Watch(tmp_path, MOVING, "{type: fail, message: '\"no\"'}")
    watch.put("in/a.txt", "x")
    assert list(Place(tmp_path, watch.service, False).files()) == ["in/a.txt"]
    write(tmp_path, "{type: file-read, connector: files, path: vars.filePath}", MOVING)
    watch.world.replace([compile_service(tmp_path)])
    watch.world.redrive()
    watch.world.settle()
    assert (watch.world.dead_letters(), (tmp_path / "files/done/a.txt").read_text()) == ([], "x")


def test_a_run_that_goes_on_later_finds_its_moved_file(tmp_path):
    blocks = """{type: throttle, limit: 1, interval: 1h},
        {type: file-read, connector: files, path: vars.filePath, format: text},
        {type: file-write, connector: files, path: '"out/" + string(vars.fileLine)'}"""
    watch = Watch(tmp_path, f"{MOVING}, format: lines", blocks)
    watch.put("in/a.txt", "x\ny")
    files = Place(tmp_path, watch.service, False).files()
    assert files == dict.fromkeys(("done/a.txt", "out/1", "out/2"), "x\ny")


@pytest.mark.parametrize("operation", ["HeadObject", "CopyObject", "DeleteObject"])
def test_an_upload_that_comes_during_a_move_is_read_too(tmp_path, operation):
    watch = Watch(tmp_path, f"{MOVING}, format: lines")
    place, later = Place(tmp_path, watch.service, True), ["second"]

    def interfere(call, proceed):
        if call.operation == operation and later:
            place.upload("in/a", later.pop(), "2")
        return proceed()

    place.upload("in/a", "first")
    with intercepting(interfere):
        watch.world.settle()
    assert (watch.bodies, place.files(), watch.world.dead_letters()) == (
        ["first", "second"],
        {"done/a": "second"},
        [],
    )


def test_the_same_bytes_uploaded_twice_are_no_dead_letter(tmp_path):
    watch = Watch(tmp_path, f"{MOVING}, format: lines")
    place = Place(tmp_path, watch.service, True)
    place.upload("in/a", "x")
    watch.world.settle()
    place.upload("in/a", "x", "2")
    place.s3.delete_object(Bucket="box", Key="data/in/a")
    watch.world.settle()
    assert (watch.bodies, place.files(), watch.world.dead_letters()) == (["x", "x"], {"done/a": "x"}, [])


@pytest.mark.slow
def test_a_crash_at_any_call_loses_neither_a_record_nor_the_file(tmp_path):
    watch = Watch(tmp_path, f"{MOVING}, format: lines")
    place = Place(tmp_path, watch.service, True)
    call_handler, left = place.host.call, [0]

    def crashing(event):
        try:
            return call_handler(event)
        except Killed as killed:
            raise RuntimeError from killed

    def sabotage(call, proceed):
        left[0] -= 1
        if left[0] == 0 and way == "refused":
            raise refused(call)
        response = proceed()
        if left[0] == 0:
            raise Killed
        return response

    place.host.call = crashing
    for way in ("killed", "refused"):
        for number in range(1, 100):
            left[0], name = number, f"{way}{number}"
            watch.runs.clear()
            # S3 repeats its event.
            place.upload(f"in/{name}", "x\ny")
            place.upload(f"in/{name}", "x\ny")
            with intercepting(sabotage):
                watch.world.settle()
            assert watch.world.dead_letters() == []
            assert sorted({event_id: body for event_id, _, body in watch.runs}.values()) == ["x", "y"]
            assert [path for path in place.files() if path.endswith(name)] == [f"done/{name}"]
            place.s3.delete_object(Bucket="box", Key=f"data/done/{name}")
            if left[0] > 0:
                break
        assert 10 < number < 99


NUMBERS = list(range(12))


def xml(numbers):
    return "<a>" + "".join(f"<b><n>{n}</n><b/></b>" for n in numbers) + "</a>"


@pytest.mark.parametrize("is_warm", [True, False])
@pytest.mark.parametrize(
    ("settings", "data"),
    [
        ("format: csv", gzip.compress(("n\n" + "".join(f"{n}\n" for n in NUMBERS)).encode("utf-16"))),
        ("format: xml, recordPath: b", xml(NUMBERS).encode()),
        (
            "format: xml, recordPath: b",
            zipped({"1.xml": xml(NUMBERS[:5]), "2.xml": "<a/>", "3.xml": xml(NUMBERS[5:])}),
        ),
        ("format: json", zipped({f"{n}.json": json.dumps({"n": n}) for n in NUMBERS})),
        ("format: xlsx", workbook([["n"], *([n] for n in NUMBERS)])),
    ],
    ids=["gzip", "xml", "zip", "documents", "xlsx"],
)
def test_each_record_runs_once_over_many_invocations(tmp_path, monkeypatch, settings, data, is_warm):
    monkeypatch.setattr(intake, "SHARE_RUNS", 5)
    if not is_warm:
        monkeypatch.setattr(intake.Reader, "is_slow_to_resume", False)
    watch = Watch(tmp_path, settings)
    watch.put("a", data)
    assert [int(body["n"]) for body in watch.bodies] == NUMBERS
    assert (len({event_id for event_id, *_ in watch.runs}), watch.world.dead_letters()) == (12, [])


def test_a_warm_function_inflates_a_file_once_to_check_it_and_once_to_read_it(tmp_path, monkeypatch):
    monkeypatch.setattr(intake, "SHARE_RUNS", 1)
    opened, real = [], archives.GzipFile
    monkeypatch.setattr(archives, "GzipFile", lambda **given: opened.append(1) or real(**given))
    watch, rng = Watch(tmp_path, "format: csv, batchSize: 500"), random.Random(1)
    lines = "".join(f"x{rng.randbytes(500).hex()}\n" for _ in range(5 * inputs.CHUNK_BYTES // 1000))
    watch.put("a.gz", gzip.compress(f"a\n{lines}".encode(), 1))
    assert (len(watch.runs), len(opened)) == (11, 2)


def test_no_record_of_a_damaged_archive_runs(tmp_path):
    watch = Watch(tmp_path, "format: lines, batchSize: 10000")
    watch.put("a.gz", gzip.compress(b"a line of text\n" * 200_000)[:-4])
    assert (watch.runs, "is damaged or cut short" in watch.world.dead_letters()[0].error) == ([], True)


def test_a_record_names_its_entry(tmp_path):
    watch = Watch(tmp_path, "format: csv, batchSize: 5")
    watch.put("a.zip", zipped({"x.csv": "a,b\n1,2\n", "in/y.csv": "a,b\n3\n4,5\n"}))
    assert [(run[1]["fileEntry"], run[1]["fileLine"]) for run in watch.runs] == [
        ("x.csv", 2),
        ("in/y.csv", 3),
    ]
    assert watch.world.dead_letters()[0].error.startswith("a.zip/in/y.csv:2: the row has 1 cells")


@pytest.mark.parametrize(
    "items", [[], ["\0"], [1, [2, "\0", 3], {"a": '"\0'}], [{"a": [1, 2]}, "x,\n", None, 2.5]]
)
def test_json_lines_has_one_item_on_each_line_whatever_they_hold(tmp_path, items):
    write(tmp_path, """{type: file-write, connector: files, path: '"a.jsonl"'}""")
    assert not flowless.load(tmp_path).invoke("f", items).error
    lines = (tmp_path / "files" / "a.jsonl").read_text().splitlines(keepends=True)
    assert lines == [json.dumps(item, separators=(",", ":")) + "\n" for item in items]
