"""A COMMIT that gets no answer, from a PostgreSQL that then gives the transaction's id to another."""

import os
import signal
from contextlib import suppress

import psycopg
import pytest

import flowless
from tests.support.flows import write_service
from tests.support.postgres import Database, Proxy, Server
from tests.support.waiting import eventually

FLOWS = """
connectors: [{name: db, type: database, settings: {driver: postgres, dsn: "DSN"}}]
flows: [{name: insert, process: [{type: sql, connector: db, query: "INSERT INTO t VALUES (1)", exec: true}]}]
"""
WRITER = "SELECT pid, backend_xid::text::int FROM pg_stat_activity WHERE state = 'idle in transaction'"


@pytest.fixture(scope="module")
def server():
    return Server()


@pytest.fixture
def db(server):
    db = Database(server)
    db.query("CREATE TABLE t (id INT)")
    db.query("CHECKPOINT")
    return db


def use_ids_up_to(db, id, port=None):
    """Gives what the server then says of that id."""
    while db.query("SELECT txid_current()", port)[0][0] < id:
        pass
    return db.query(f"SELECT txid_status({id})", port)[0][0]


def crash(db, backend):
    """The server keeps running. It ends all its other processes, and recovers."""
    checkpointer = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'checkpointer'"
    before = db.query(checkpointer)
    os.kill(backend, signal.SIGKILL)

    def has_recovered():
        with suppress(psycopg.OperationalError):
            return db.query(checkpointer) not in (before, [])

    eventually(has_recovered, 30)


def insert(folder, db, proxy, **cut):
    proxy.cut("COMMIT", **cut)
    return flowless.load(write_service(folder, FLOWS.replace("DSN", db.dsn(proxy.port)))).invoke("insert")


def assert_is_in_doubt(result):
    assert "not known whether the transaction was committed" in (result.error or "")
    assert result.run.error.kind == "logical"


def test_committed_is_not_believed_after_a_backend_has_crashed(tmp_path, db):
    started, said = db.query("SELECT pg_postmaster_start_time()"), []

    def crash_and_reuse():
        ((backend, id),) = db.query(WRITER)
        crash(db, backend)
        said.append(use_ids_up_to(db, id))

    with Proxy(db.port) as proxy:
        # Now and then the insert has reached the log on disk, and then its id is not reused.
        for _ in range(5):
            result = insert(tmp_path, db, proxy, delivered=False, meanwhile=crash_and_reuse)
            if said[-1] == "committed":
                break
            assert result.run.error.kind == "intermittent"
        assert (said[-1], db.query("SELECT * FROM t")) == ("committed", [])
        assert db.query("SELECT pg_postmaster_start_time()") == started
        assert_is_in_doubt(result)
        # A recovery before the transaction began casts no doubt on it.
        assert insert(tmp_path, db, proxy, delivered=True).error is None
    assert db.query("SELECT * FROM t") == [(1,)]


def test_committed_is_not_believed_after_a_failover(tmp_path, server, db):
    standby, said = Server(copy_of=server), []

    def fail_over():
        proxy.target = standby.port
        said.append(use_ids_up_to(db, db.query(WRITER)[0][1], standby.port))

    with Proxy(db.port) as proxy:
        result = insert(tmp_path, db, proxy, delivered=True, meanwhile=fail_over)
    assert (said, db.query("SELECT * FROM t", standby.port)) == (["committed"], [])
    assert_is_in_doubt(result)
