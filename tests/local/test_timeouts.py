import time

import flowless
from flowless.local.account import Account
from flowless.local.watchdog import ThreadWatchdog
from flowless.runtime.errors import Timeout

FLOWS = """
service: {name: shop}
flows:
  - name: counted
    process: [{type: throttle, limit: 1}, {type: retry, process: [{type: throttle, limit: 1}]}]
  - name: outer
    process: [{type: flow-ref, flow: inner}]
  - name: inner
    process:
      - type: foreach
        items: lists.range(5000)
        body: [{type: set-variable, name: slow, settings: {name: n, value: 'size(lists.range(99999).map(x, x * x))'}}]
"""


def load(folder):
    (folder / "shop.yaml").write_text(FLOWS)
    return flowless.load(folder)


def test_loading_the_local_aws_takes_none_of_a_runs_time(tmp_path, monkeypatch):
    def slowed(step):
        return lambda self: (time.sleep(1.1), step(self))

    for name in ("_create_queues", "_create_tables"):
        monkeypatch.setattr(Account, name, slowed(getattr(Account, name)))
    with load(tmp_path) as app:
        result = app.invoke("counted", timeout=1)
        assert (result.outcome, result.run.time_left() > 0) == ("ok", True)


def test_a_timeout_names_the_innermost_block_that_was_running(tmp_path):
    with load(tmp_path) as app:
        result = app.invoke("outer", timeout=0.2)
    assert (result.outcome, result.run.error.origin) == ("timeout", "inner:slow")


def test_a_timeout_that_was_swallowed_is_raised_again():
    watchdog, rings, give_up = ThreadWatchdog(), 0, time.monotonic() + 20
    watchdog.arm(0.1)
    while rings < 2 and time.monotonic() < give_up:
        try:
            while time.monotonic() < give_up:
                time.sleep(0.01)
        except Timeout:
            rings += 1
    watchdog.disarm()
    assert rings == 2
