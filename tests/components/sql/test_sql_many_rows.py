"""`each` sends many rows of a plain INSERT in one statement, and nothing may show that but the time."""

import random

import pytest

from tests.components.sql.test_sql import load
from tests.support.postgres import Database

TABLE = "(id int PRIMARY KEY, name text, n numeric, at timestamp, tags text[])"
ARGS = ["row.id", "row.name", "row.n", "row.at", "row.tags"]
PLAIN = "INSERT INTO t VALUES ($1, $2, $3, $4, $5)"
COUNT = "CREATE FUNCTION so_far() RETURNS int STABLE LANGUAGE sql AS 'SELECT count(*) FROM t';"
TRIGGER = """
    CREATE FUNCTION bump() RETURNS trigger LANGUAGE plpgsql AS $$
        BEGIN UPDATE t SET n = n + 1 WHERE id = 0; RETURN NULL; END $$;
    CREATE TRIGGER bump AFTER INSERT ON t EXECUTE FUNCTION bump();
"""


@pytest.fixture(scope="module")
def db():
    return Database()


def rows_of(ids):
    chance = random.Random(1)
    return [
        {
            "id": id,
            "name": chance.choice([None, "", "O'Neil), ($1", "Zoë"]),
            "n": chance.choice([1, 2.5, 10**20]),
            "at": chance.choice([None, "2027-03-01T10:00:00+02:00", "2027-03-01 10:00"]),
            "tags": chance.choice([None, [], ["a,b", None]]),
        }
        for id in ids
    ]


@pytest.mark.parametrize(
    ("query", "setup", "ids", "is_combined"),
    [
        (PLAIN, "", range(310), True),
        (
            "insert into public.\"t\" as x (id, name, n, at, tags) /* ( */ values (?, ? || ')', ?, ?, ?) -- $9",
            "",
            range(12),
            True,
        ),
        (f"{PLAIN} ON CONFLICT DO NOTHING", "", [*range(12), 3], True),
        (f"{PLAIN} ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n", "", range(12), True),
        (f"{PLAIN} ON CONFLICT (id) DO UPDATE SET n = t.n + excluded.n", "", [*range(12), 3, 3], False),
        (f"{PLAIN} ON CONFLICT (id) DO UPDATE SET n = $3", "", range(12), False),
        (PLAIN, "", [*range(12), 3], False),
        (f"{PLAIN}, ($1 + 100, $2, $3, $4, $5)", "", range(12), False),
        (PLAIN.replace("$3", "$3 + (SELECT count(*) FROM t)"), "", range(12), False),
        (PLAIN.replace("$3", "$3 + so_far()"), COUNT, range(12), False),
        (PLAIN, f"{COUNT} ALTER TABLE t ADD place int DEFAULT so_far()", range(12), False),
        (PLAIN, TRIGGER, range(12), False),
    ],
)
def test_the_rows_are_those_of_a_statement_for_each(tmp_path, db, query, setup, ids, is_combined):
    def outcome(query):
        db.query(f"DROP SCHEMA public CASCADE; CREATE SCHEMA public; CREATE TABLE t {TABLE}; {setup}")
        service = load(tmp_path, db.dsn(), f={"query": query, "args": ARGS, "each": "body", "exec": True})
        result = service.invoke("f", rows_of(ids))
        return result.error or result.body, db.query("SELECT t::text FROM t ORDER BY id")

    # With RETURNING each row has a statement of its own.
    expected = outcome(f"{query}\nRETURNING 1")
    assert outcome(query) == expected
    [(statements, rows)] = db.query("SELECT count(DISTINCT cmin::text), count(*) FROM t")
    assert (0 < statements < rows / 3) == is_combined
