import json
import random
import sqlite3
import sys
from decimal import Decimal

import pytest

import flowless
from flowless.compiler.compile import compile_service
from tests.support.environment import refusing_url
from tests.support.flows import problems_of
from tests.support.postgres import PASSWORD, Database, Proxy

SCHEMA = "CREATE TABLE t (id BIGINT PRIMARY KEY, name TEXT); CREATE INDEX by_name ON t (name);"
INSERT = {
    "query": "INSERT INTO t VALUES (?, ?)",
    "args": ["row.id", "row.name"],
    "each": "body",
    "exec": True,
}
BOTH = pytest.mark.parametrize("driver", ["postgres", "sqlite"])


@pytest.fixture(scope="module")
def postgres():
    return Database()


@pytest.fixture
def db(postgres):
    postgres.query("DROP TABLE IF EXISTS t")
    return postgres


def write(folder, driver="postgres", dsn="${DSN}", connector=None, **flows):
    """Each flow is the settings of one sql block, or a list of blocks."""
    flows = {
        name: found if isinstance(found, list) else [{"type": "sql", "connector": "db", **found}]
        for name, found in flows.items()
    }
    file = {
        "service": {"name": "demo"},
        "env": [{"name": "DSN", "default": ":memory:"}],
        "connectors": [
            {
                "name": "db",
                "type": "database",
                "settings": {"driver": driver, "dsn": dsn, **(connector or {})},
            }
        ],
        "flows": [{"name": name, "process": blocks} for name, blocks in flows.items()],
    }
    (folder / "flows.yaml").write_text(json.dumps(file))
    return folder


def load(folder, dsn, driver="postgres", connector=None, **flows):
    flows = {"setup": {"query": SCHEMA, "exec": True}, "insert": INSERT, **flows}
    env = {"DSN": dsn} if driver == "postgres" else {}
    return flowless.load(write(folder, driver, connector=connector, **flows), env=env)


def kind_of(result):
    return result.run.error.kind


@BOTH
def test_rows_are_written_and_read_with_either_placeholder(tmp_path, db, driver):
    select = "SELECT id, name, '$9 ?' AS mark /* $3 */ FROM t WHERE id >= $2 AND name <> $1 AND id >= $2 ORDER BY id"
    service = load(
        tmp_path,
        db.dsn(),
        driver,
        all={"query": select, "args": ['"nobody"', "body"]},
        one={"query": "SELECT name FROM t WHERE id = ?", "args": ["body"], "single": True, "as": "found"},
        returning={**INSERT, "query": "INSERT INTO t VALUES ($1, $2) RETURNING id", "exec": False},
    )
    assert service.invoke("setup").body == {"rowsAffected": 0}
    rows = [{"id": 1, "name": "Robert'); DROP TABLE t; -- %s $1 ü"}, {"id": 2**63 - 1, "name": "last"}]
    assert service.invoke("insert", rows).body == {"rowsAffected": 2}
    assert service.invoke("insert", []).body == {"rowsAffected": 0}
    assert service.invoke("all", 0).body == [{**row, "mark": "$9 ?"} for row in rows]
    assert service.invoke("one", 2**63 - 1).vars == {"found": {"name": "last"}}
    assert service.invoke("one", 2**63 - 2).vars == {"found": None}
    assert service.invoke("returning", [{"id": n, "name": None} for n in (7, 8)]).body == [
        {"id": 7},
        {"id": 8},
    ]


@BOTH
def test_a_column_named_begin_does_not_hide_the_next_statement(tmp_path, db, driver):
    query = "CREATE TABLE t (begin INT); INSERT INTO t VALUES (1); SELECT * FROM t"
    assert load(tmp_path, db.dsn(), driver, run={"query": query}).invoke("run").body == [{"begin": 1}]


@BOTH
def test_a_bulk_write_is_all_or_nothing(tmp_path, db, driver):
    service = load(tmp_path, db.dsn(), driver, count={"query": "SELECT count(*) AS n FROM t", "single": True})
    service.invoke("setup")
    rows = [{"id": n, "name": "x"} for n in range(500)]
    failed = service.invoke("insert", [*rows, rows[3]])
    assert ("unique" in failed.error.lower(), kind_of(failed)) == (True, "logical")
    assert "row 1: " in service.invoke("insert", [rows[0], {"id": 1}]).error
    assert service.invoke("count").body == {"n": 0}
    assert service.invoke("insert", rows).body == {"rowsAffected": 500}


@BOTH
def test_results_that_a_body_cannot_hold_are_errors(tmp_path, db, driver):
    service = load(
        tmp_path,
        db.dsn(),
        driver,
        twice={"query": "SELECT 1 AS id, 2 AS id"},
        many={"query": "SELECT 1 AS n UNION SELECT 2 UNION SELECT 3", "maxRows": 2},
        infinite={"query": "SELECT 'Infinity'::float8" if driver == "postgres" else "SELECT 9e999"},
    )
    assert 'two columns named "id"' in service.invoke("twice").error
    assert "more than 2 rows" in service.invoke("many").error
    assert "is not a JSON number" in service.invoke("infinite").error


@pytest.mark.parametrize("each", [{}, {"each": "[1, 2]"}])
def test_max_rows_stops_a_result_before_its_end(tmp_path, db, each):
    # Whoever reads as far as row 100,000 meets a division by zero instead.
    query = "SELECT 1 / (100000 - generate_series(1, 100000)) AS n"
    service = load(tmp_path, db.dsn(), many={"query": query, "maxRows": 500, **each})
    assert "more than 500 rows" in service.invoke("many").error
    assert service.invoke("setup").error is None


def test_a_long_bulk_write_keeps_its_order_and_its_connection_after_a_failure(tmp_path, db):
    service = load(
        tmp_path,
        db.dsn(),
        returning={**INSERT, "query": "INSERT INTO t VALUES ($1, $2) RETURNING *", "exec": False},
    )
    service.invoke("setup")
    rows = [{"id": n, "name": "x" * 5000} for n in range(1200)]
    sessions = "SELECT pid FROM pg_stat_activity WHERE datname = current_database() AND query = 'ROLLBACK'"
    for position in (1, 499, 500, 1200):
        assert "23505" in service.invoke("returning", [*rows[:position], rows[0], *rows[position:]]).error
        assert db.query(sessions)
    assert service.invoke("returning", rows).body == rows


def test_results_that_arrive_in_parts(tmp_path, db):
    fill = "INSERT INTO t SELECT generate_series(1, 1001) RETURNING id"
    service = load(
        tmp_path,
        db.dsn(),
        refused={"query": fill, "maxRows": 1000},
        first={"query": fill, "single": True},
        all={"query": "SELECT id FROM t ORDER BY id", "maxRows": 1001},
        count={"query": "UPDATE t SET name = 'x' RETURNING id", "exec": True},
        nothing={"query": "UPDATE t SET name = 'y'"},
        unread={"query": "VALUES (1.5::float8), ('NaN')", "single": True},
        copy={"query": "COPY t TO STDOUT"},
    )
    service.invoke("setup")
    assert "more than 1,000 rows" in service.invoke("refused").error
    assert service.invoke("all").body == []
    assert service.invoke("first").body == {"id": 1}
    assert "COPY cannot" in service.invoke("copy").error
    assert service.invoke("all").body == [{"id": n} for n in range(1, 1002)]
    assert service.invoke("count").body == {"rowsAffected": 1001}
    assert service.invoke("nothing").body == []
    assert service.invoke("unread").body == {"column1": 1.5}


@BOTH
def test_a_slow_statement_fails_in_time_for_the_error_chain(tmp_path, db, driver):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT count(*) FROM n"
    slow = {
        "type": "sql",
        "connector": "db",
        "query": "SELECT pg_sleep(60)" if driver == "postgres" else endless,
    }
    rescue = {"type": "sql", "connector": "db", "query": "SELECT 1 AS n", "single": True}
    service = load(
        tmp_path, db.dsn(), driver, f=[{"type": "handle-errors", "process": [slow], "error": [rescue]}]
    )
    result = service.invoke("f", timeout=1)
    assert (result.body, result.vars["error"]["kind"]) == ({"n": 1}, "intermittent")
    assert "time" in result.vars["error"]["message"]


@BOTH
def test_the_branches_of_a_fork_keep_their_transactions_apart(tmp_path, db, driver):
    def branch(number):
        rows = f'lists.range(50).map(n, {{"id": {number * 50} + n, "name": "x"}})'
        failing = " + [{'id': null, 'name': 1}, {'id': 9999, 'name': 1}, {'id': 9999, 'name': 1}]" * (
            number % 2
        )
        insert = {"type": "sql", "connector": "db", **INSERT, "each": rows + failing}
        return [
            {"type": "handle-errors", "process": [insert], "error": [{"type": "set-payload", "value": "0"}]}
        ]

    flow = [
        {"type": "fork", "branches": [branch(number) for number in range(8)]},
        {"type": "sql", "connector": "db", "query": "SELECT id FROM t ORDER BY id"},
    ]
    service = load(tmp_path, db.dsn(), driver, {"maxOpenConns": 3}, f=flow)
    service.invoke("setup")
    assert [row["id"] for row in service.invoke("f").body] == [n for n in range(400) if n // 50 % 2 == 0]


def test_postgres_values_become_json(tmp_path, db):
    expected = {
        "9223372036854775807::bigint": 2**63 - 1,
        "1e30::numeric": 10**30,
        "12.50::numeric(10,2)": 12.5,
        "10.00::numeric": 10,
        "-0.000000123456789012345::numeric": -0.000000123456789012345,
        "1234567890.1234567::numeric": 1234567890.1234567,
        "0.1::float4": 0.1,
        "'2027-01-02 03:04:05.5+02'::timestamptz": "2027-01-02T01:04:05.5Z",
        "'infinity'::timestamptz": "infinity",
        "'2027-01-02'::date": "2027-01-02",
        "'1 month'::interval": "1 mon",
        "'\\xff00'::bytea": "/wA=",
        "'{\"id\": 9007199254740993}'::jsonb": {"id": 9007199254740993},
        "ARRAY[1.5, NULL]::numeric[]": [1.5, None],
        "ARRAY['6f0e9a52-0d0c-4b6e-8f0a-3f1d2c4b5a69']::uuid[]": ["6f0e9a52-0d0c-4b6e-8f0a-3f1d2c4b5a69"],
        "int4range(1, 3)": "[1,3)",
        "ROW(1, 'a')": "(1,a)",
        "'{\"a\": 1}'::jsonb ? 'a'": True,
    }
    columns = ", ".join(f"{text} AS c{index}" for index, text in enumerate(expected))
    result = load(tmp_path, db.dsn(), f={"query": f"SELECT {columns}", "single": True}).invoke("f")
    assert result.error is None
    assert {text: result.body[f"c{index}"] for index, text in enumerate(expected)} == expected


def test_a_list_is_an_array_or_json_as_the_statement_needs(tmp_path, db):
    query = "SELECT 2 = ANY($1) AS found, $2::jsonb AS list, $3::jsonb AS object, $4::date + 1 AS day, $5::text[] AS none"
    args = ["[1, 2]", '[1, "a", {"b": null}]', '{"a": [1]}', '"2027-01-02"', "[]"]
    result = load(tmp_path, db.dsn(), f={"query": query, "args": args, "single": True}).invoke("f")
    assert (result.error, result.body) == (
        None,
        {"found": True, "list": [1, "a", {"b": None}], "object": {"a": [1]}, "day": "2027-01-03", "none": []},
    )


def test_amounts_of_up_to_15_digits_make_the_round_trip_exactly(tmp_path, db):
    db.query("CREATE TABLE t (n INT, amount NUMERIC)")
    rng = random.Random(8)
    amounts = [
        Decimal(rng.randrange(-(10**15) + 1, 10**15)).scaleb(-rng.randrange(1, 18)) for _ in range(500)
    ]
    query = {
        "query": "INSERT INTO t VALUES ($1, $2) RETURNING amount",
        "args": ["row[0]", "row[1]"],
        "each": "body",
    }
    result = load(tmp_path, db.dsn(), f=query).invoke("f", [[n, float(a)] for n, a in enumerate(amounts)])
    assert [Decimal(repr(row["amount"])) for row in result.body] == amounts
    assert [amount for (amount,) in db.query("SELECT amount FROM t ORDER BY n")] == amounts


def test_a_connection_is_kept_and_one_that_died_meanwhile_is_replaced(tmp_path, db):
    service = load(tmp_path, db.dsn(), f={"query": "SELECT pg_backend_pid() AS pid", "single": True})
    first = service.invoke("f").body
    assert service.invoke("f").body == first
    db.drop_connections()
    assert service.invoke("f").body not in (first, None)


@pytest.mark.parametrize(
    ("cut_at", "delivered", "stay_down", "kind", "rows"),
    [
        ("INSERT", True, False, "intermittent", 0),
        ("COMMIT", False, False, "intermittent", 0),
        ("COMMIT", True, False, None, 1),
        ("COMMIT", True, True, "logical", 1),
    ],
)
def test_a_lost_connection_is_only_worth_a_retry_if_nothing_was_written(
    tmp_path, db, cut_at, delivered, stay_down, kind, rows
):
    db.query("CREATE TABLE t (id INT, name TEXT)")
    with Proxy(db.port) as proxy:
        service = load(tmp_path, db.dsn(proxy.port))
        proxy.cut(cut_at, delivered=delivered, stay_down=stay_down)
        result = service.invoke("insert", [{"id": 1, "name": "x"}])
    assert (result.error and kind_of(result), db.query("SELECT count(*) FROM t")) == (kind, [(rows,)])
    assert ("not known whether" in (result.error or "")) == (kind == "logical")


def test_errors_are_classified_and_never_hold_the_password(tmp_path, db):
    closed = refusing_url().rpartition(":")[2]
    cases = {
        db.dsn(closed, "hunter2"): ("intermittent", "refused"),
        db.dsn(password="hunter2"): ("logical", "authentication failed"),
        db.dsn(password="hunter2%zz"): ("logical", '"dsn" is neither'),
        db.dsn(password="x@hunter2"): ("logical", '"dsn" is neither'),
        db.dsn(password="1/hunter2"): ("logical", '"dsn" is neither'),
        f"host=127.0.0.1 port={closed} password=x hunter2": ("logical", '"dsn" is neither'),
    }
    for dsn, (kind, text) in cases.items():
        result = load(tmp_path, dsn).invoke("setup")
        assert (kind_of(result), text in result.error, "hunter2" in result.error) == (kind, True, False), dsn
    service = load(
        tmp_path, db.dsn(password="wrong"), connector={"password": PASSWORD}, f={"query": "SELEC 1"}
    )
    assert service.invoke("f").error.endswith('syntax error at or near "SELEC" (SQLSTATE 42601)')


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"query": "SELECT $1, $2", "args": ["1"]}, 'the query takes 2 arguments, and "args" has 1'),
        ({"query": "SELECT '?'", "args": ["1"]}, 'the query takes 0 arguments, and "args" has 1'),
        ({"query": "SELECT $2", "args": ["1", "2"]}, "does not use $1"),
        ({"query": "SELECT ?; SELECT 2", "args": ["1"]}, "must be a single statement"),
        ({"query": "BEGIN; DELETE FROM t; COMMIT"}, "one transaction already"),
        ({"query": "-- nothing"}, "has no statement"),
        ({"query": "SELECT 1", "exec": True, "single": True}, "choose one"),
    ],
)
def test_a_query_is_checked_before_it_runs(tmp_path, settings, message):
    (problem,) = problems_of(write(tmp_path, f=settings))
    assert message in problem


def test_a_missing_driver_names_the_command_that_installs_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    (problem,) = problems_of(write(tmp_path, f={"query": "SELECT 1"}))
    assert 'pip install "flowless[postgres]"' in problem


def test_sqlite_deploys_only_as_a_file_that_is_read(tmp_path):
    sqlite3.connect(tmp_path / "rates.db").executescript(SCHEMA).connection.close()

    def build(query, dsn="file:rates.db"):
        return compile_service(write(tmp_path, "sqlite", dsn, f={"query": query}), purpose="build")

    assert list(build("SELECT 'insert' FROM t").functions["f"].needs.files) == ["project/rates.db"]
    for query in (
        "DELETE FROM t",
        "WITH x AS (SELECT 1) INSERT INTO t (id) SELECT * FROM x",
        "REPLACE INTO t (id) VALUES (1)",
    ):
        with pytest.raises(flowless.LoadError, match="this writes to SQLite"):
            build(query)
    with pytest.raises(flowless.LoadError, match="only from a file"):
        build("SELECT 1", ":memory:")


def test_a_trigger_is_one_statement(tmp_path):
    script = """CREATE TABLE a (n); CREATE TABLE b (n);
        CREATE TRIGGER copy AFTER INSERT ON a BEGIN INSERT INTO b VALUES (CASE WHEN 1 THEN new.n END); END;
        INSERT INTO a VALUES (5); SELECT n FROM b"""
    assert flowless.load(write(tmp_path, "sqlite", "local.db", f={"query": script})).invoke("f").body == [
        {"n": 5}
    ]
    assert (tmp_path / "local.db").is_file()
