import sqlite3
from contextlib import closing

import pytest

from tests.support.commands import command
from tests.support.flows import write_service

FLOWS = """
connectors:
  - {name: files, type: file, settings: {root: 's3://box', localRoot: files}}
  - {name: inner, type: file, settings: {root: 's3://box/in', localRoot: files/in}}
  - {name: db, type: database, settings: {driver: sqlite, dsn: data.db}}
flows:
  - name: write
    process:
      - {type: file-write, connector: files, path: '"in/a.json"'}
      - {type: file-write, connector: files, path: '"out/b.json"'}
      - {type: sql, connector: db, query: INSERT INTO t VALUES (?), args: [body.n]}
  - name: read
    process:
      - {type: file-read, connector: inner, path: '"a.json"', as: file}
      - {type: sql, connector: db, query: SELECT sum(n) AS n FROM t, single: true}
"""
CASE = """
  - name: writes {n}
    steps:
      - {{input: {{data: null}}, expect: {{body: {{n: 100}}, vars: {{file: {{n: 0}}}}}}}}
      - {{flow: write, input: {{data: {{n: {n}}}}}}}
      - {{input: {{data: null}}, expect: {{body: {{n: 10{n}}}, vars: {{file: {{n: {n}}}}}}}}}
"""


@pytest.mark.parametrize("parallel", ["1", "3"])
def test_a_case_sees_the_projects_files_and_its_own_writes_alone(tmp_path, parallel):
    suite = "flow: read\ncases:" + "".join(CASE.format(n=n) for n in (1, 2, 3))
    write_service(tmp_path, FLOWS, **{"flows_test.yaml": suite})
    (tmp_path / "files/in").mkdir(parents=True)
    (tmp_path / "files/in/a.json").write_text('{"n": 0}')
    with closing(sqlite3.connect(tmp_path / "data.db")) as db:
        db.executescript("PRAGMA journal_mode = WAL; CREATE TABLE t (n); INSERT INTO t VALUES (100)")

    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    before = contents()
    report = command("test", "--json", "--parallel", parallel, cwd=tmp_path).json()
    assert [case["status"] for case in report["suites"][0]["cases"]] == ["passed"] * 3, report
    assert contents() == before


def printing_service(folder):
    files = {
        "noisy.py": "import sys\ndef run(body):\n    print('seen', body, file=sys.stdout)\n    return body\n",
        "tests/flows_test.yaml": "flow: f\ncases: [{name: wrong, input: {data: 1}, expect: {body: 2}}]",
    }
    return write_service(
        folder, "flows: [{name: f, process: [{type: python, function: noisy.run}]}]", **files
    )


def test_what_the_projects_code_prints_is_a_log(tmp_path):
    folder = printing_service(tmp_path)
    invoked = command("invoke", "--flow", "f", "--data", "1", cwd=folder).ok()
    assert (invoked.json()["body"], "seen 1\n" in invoked.stderr) == (1, True)
    for parallel in (1, 2):
        assert "log: seen 1\n" in command("test", "tests", "--parallel", parallel, cwd=folder).stdout
        assert (
            command("test", "tests", "--json", "--parallel", parallel, cwd=folder).json()["totals"]["failed"]
            == 1
        )


def test_suites_in_a_folder_of_their_own_test_the_service_around_it(tmp_path):
    folder = printing_service(tmp_path)
    for path, cwd in (("tests/flows_test.yaml", folder), (".", folder / "tests")):
        assert "body differs" in command("test", path, cwd=cwd).stdout
