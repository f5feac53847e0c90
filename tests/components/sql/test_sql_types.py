"""Arguments take their types from the statement, and results come back as the manual says."""

import pytest

from tests.components.sql.test_sql import load
from tests.support.postgres import Database, Proxy

SCHEMA = """
    CREATE TYPE mood AS ENUM ('glad', 'so, so');
    CREATE DOMAIN amount AS numeric;
    CREATE DOMAIN document AS jsonb;
    CREATE DOMAIN moment AS timestamp;
    CREATE TABLE t (id int, code text, small smallint, ratio real, data document, at moment, tags int[]);
    INSERT INTO t VALUES (7, '42', 300, 0.1, '[5, 6]', '2027-03-01 10:00', '{1, 2}');
    CREATE SEQUENCE calls;
    CREATE FUNCTION broken(n bigint) RETURNS int LANGUAGE plpgsql AS $$
        BEGIN PERFORM nextval('calls'); RETURN missing(n); END $$;
"""


@pytest.fixture(scope="module")
def db():
    database = Database()
    database.query(SCHEMA)
    # The server's zone is Berlin's already.
    for setting in ("DateStyle = 'SQL, DMY'", "extra_float_digits = 0"):
        database.query(f"ALTER DATABASE {database.name} SET {setting}")
    return database


def asker(folder, dsn, query, count):
    args = [f"body[{index}]" for index in range(count)]
    service = load(folder, dsn, f={"query": query, "args": args, "single": True})

    def ask(*values):
        result = service.invoke("f", list(values))
        return result.error or (result.body and result.body["v"])

    return ask


@pytest.mark.parametrize(
    ("query", "args", "expected"),
    [
        ("SELECT $1 * $2 AS v", [300, 200], 60000),
        ("SELECT $1 * $2 AS v", [300_000, 200_000], 6 * 10**10),
        ("SELECT $1 * 2 AS v", [1.25], 2.5),
        ("SELECT $1 + 1 AS v", [10**30], 10**30 + 1),
        ("SELECT $1 AS v", [True], True),
        ("SELECT small * $1 AS v FROM t", [200], 60000),
        ("SELECT id AS v FROM t WHERE code = $1 AND id > $2 AND id < $3", [42, 6.5, 2**40], 7),
        ("SELECT $1 * $2 AS v FROM t WHERE code = $3 AND id = ANY($4)", [300, 200, 42, [7]], 60000),
        ("SELECT id AS v FROM t WHERE code <> $1 AND id = $2", [True, "7"], 7),
        ("SELECT id AS v FROM t WHERE ratio = $1", [0.1], 7),
        ("SELECT substring('abcdef', $1) || substr(code, $2, $3) AS v FROM t", [5, 2, 1], "ef2"),
        ("SELECT date '2027-03-01' + $1 AS v", [1], "2027-03-02"),
        ("SELECT round($1, $2) AS v", [1.255, 2], 1.26),
        ("SELECT data -> $1 AS v FROM t", [1], 6),
        ("SELECT tags && ARRAY[$1, $2] AS v FROM t", [2, 3], True),
        (
            "SELECT jsonb_build_object('a', $1, 'b', $2, 'c', $3) AS v",
            ["x", 2, [1]],
            {"a": "x", "b": 2, "c": [1]},
        ),
        ("SELECT concat($1, $2) AS v", ["a", None], "a"),
        ("SELECT id AS v FROM t WHERE $1 IS NULL OR id = $1", [None], 7),
        ("SELECT id AS v FROM t WHERE ($1 IS NULL OR at > $1) AND $2 IS NOT NULL", ["2027-01-01", "x"], 7),
        ("INSERT INTO t (data) SELECT $1 WHERE false RETURNING data AS v", [5], None),
        ("UPDATE t SET data = $1 RETURNING data AS v", [[5, 6]], [5, 6]),
        ("UPDATE t SET at = $1 RETURNING at AS v", ["2027-03-01T02:00:00-08:00"], "2027-03-01T10:00:00Z"),
        ("SELECT $1::timestamp[] AS v", [["2027-03-01 12:00+0200"]], ["2027-03-01T10:00:00Z"]),
        ("SELECT $1::timestamptz AS v", ["2027-03-01T10:00:00"], "2027-03-01T10:00:00Z"),
        ("SELECT $1::timestamptz::timestamp AS v", ["2027-03-01T10:00:00Z"], "2027-03-01T10:00:00Z"),
        ("SELECT $1::text AS v", ["2027-03-01T02:00:00-08:00"], "2027-03-01T02:00:00-08:00"),
        ("SELECT now()::timestamp::text = (now() AT TIME ZONE 'UTC')::text AS v", [], True),
        ("SELECT 0.1::float8 + 0.2::float8 AS v", [], 0.1 + 0.2),
        ("SELECT ARRAY['glad', 'so, so', NULL]::mood[] AS v", [], ["glad", "so, so", None]),
        ("SELECT $1::amount[] AS v", [[1.5, 2]], [1.5, 2]),
        ("SELECT ARRAY[at] AS v FROM t", [], ["2027-03-01T10:00:00Z"]),
        ("SELECT NULL::mood[] AS v", [], None),
        ("SELECT 'glad'::mood AS v", [], "glad"),
    ],
)
def test_a_statement_gives_its_value_each_time(tmp_path, db, query, args, expected):
    ask = asker(tmp_path, db.dsn(), query, len(args))
    assert [ask(*args), ask(*args)] == [expected, expected]


def test_earlier_arguments_do_not_decide_later_ones(tmp_path, db):
    ask = asker(tmp_path, db.dsn(), "SELECT id * $2 AS v FROM t WHERE $1 IS NULL OR code = $1", 2)
    calls = [(42, 2), (None, 0.5), ("42", 2**40), (43, 1), (42, None), (42, 2)]
    assert [ask(*args) for args in calls] == [14, 3.5, 7 * 2**40, None, None, 14]


def test_the_rows_of_a_list_may_differ_in_kind(tmp_path, db):
    query = {"query": "SELECT $1 * 2 AS v", "args": ["row"], "each": "body"}
    result = load(tmp_path, db.dsn(), f=query).invoke("f", [1, None, 2**40, 0.25])
    assert [row["v"] for row in result.body] == [2, None, 2**41, 0.5]


def test_a_statement_that_no_types_fit_fails_and_runs_at_most_once(tmp_path, db):
    assert "function missing(" in asker(tmp_path, db.dsn(), "SELECT missing($1, $2)", 2)(1, "a")
    assert "function missing(" in asker(tmp_path, db.dsn(), "SELECT broken($1)", 1)(1)
    assert db.query("SELECT last_value FROM calls") == [(1,)]


def test_a_column_may_change_its_type_under_a_warm_function(tmp_path, db):
    db.query("CREATE TABLE changing (v text)")
    ask = asker(tmp_path, db.dsn(), "INSERT INTO changing VALUES ($1) RETURNING v", 1)
    assert ask([1]) == "[1]"
    db.query("ALTER TABLE changing ALTER v TYPE jsonb USING v::jsonb")
    assert ask([1]) == [1]


def test_other_threads_run_while_the_server_is_asked_for_types(tmp_path, db):
    # The proxy is a thread of this process.
    with Proxy(db.port) as proxy:
        assert asker(tmp_path, db.dsn(proxy.port), "SELECT $1::int[] AS v", 1)([1]) == [1]


def test_a_dsn_may_name_its_own_zone(tmp_path, db):
    dsn = f"{db.dsn()}&options=-ctimezone%3DAsia/Tokyo"
    assert asker(tmp_path, dsn, "SELECT $1::timestamptz AS v", 1)("2027-03-01") == "2027-02-28T15:00:00Z"


def test_every_array_type_of_the_server_is_a_list(tmp_path, db):
    names = db.query("SELECT typarray::regtype::text FROM pg_type WHERE typarray > 0 AND typtype <> 'p'")
    columns = ", ".join(f"'{{NULL}}'::{name} AS c{index}" for index, (name,) in enumerate(names))
    result = load(tmp_path, db.dsn(), f={"query": f"SELECT {columns}", "single": True}).invoke("f")
    assert (result.error, len(result.body)) == (None, len(names))
    assert [name for index, name in enumerate(names) if result.body[f"c{index}"] != [None]] == []
