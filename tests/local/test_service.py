import enum
import gc
import sys
from collections import OrderedDict
from concurrent.futures import ThreadPoolExecutor
from datetime import date

import pytest

import flowless
from tests.local.shop import SHOP
from tests.support.flows import write_service


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_service(tmp_path_factory.mktemp("shop"), SHOP)


@pytest.fixture
def shop(folder):
    with flowless.load(folder) as service:
        yield service


def circular():
    value = []
    value.append(value)
    return value


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ({"rows": [1, {"on": date(2027, 1, 2)}]}, r"body\['rows'\]\[1\]\['on'\] has type date"),
        ([float("nan")], r"body\[0\] is nan"),
        ({"a": {1: "x"}}, r"body\['a'\] has the key 1"),
        (b"bytes", "body has type bytes"),
        (circular(), "holds itself"),
    ],
)
def test_what_json_cannot_hold_is_refused_with_its_place(shop, body, said):
    with pytest.raises(ValueError, match=said):
        shop.invoke("echo", body)


def test_vars_and_raw_bodies_are_checked_too(shop):
    with pytest.raises(ValueError, match=r"vars\['a'\] has type set"):
        shop.invoke("echo", None, {"a": set()})
    with pytest.raises(ValueError, match="vars must be a mapping"):
        shop.invoke("echo", None, [1])
    with pytest.raises(ValueError, match="must be a string"):
        shop.invoke("echo", {}, content_type="text/plain")


def test_values_arrive_as_json_would_bring_them(shop):
    colour, size = enum.StrEnum("Colour", "red"), enum.IntEnum("Size", "small")
    body = shop.invoke("echo", OrderedDict(a=(colour.red, size.small, 10.0, 2.5, True, 2**70))).body
    assert repr(body) == repr({"a": ["red", 1, 10, 2.5, True, 2**70]})


def test_neither_side_sees_the_others_changes(folder):
    body, vars = {"list": [1]}, {"list": [1]}
    result = flowless.load(folder).invoke("echo", body, vars)
    body["list"].append(2)
    vars["list"].append(2)
    assert (result.body, result.vars["list"], list(vars)) == ({"list": [1]}, [1], ["list"])

    mocked = flowless.load(folder, mocks={"echo.keep": {"default": {"body": {"list": [1]}}}})
    mocked.invoke("echo").body["list"].append(2)
    assert mocked.invoke("echo").body == {"list": [1]}


def test_each_thread_gets_the_runs_of_its_own_message(shop):
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-4)
    try:
        with ThreadPoolExecutor(6) as pool:
            results = list(pool.map(lambda n: shop.invoke("send", {"n": n}), range(24)))
    finally:
        sys.setswitchinterval(interval)
    assert [[(run.flow, run.body) for run in result.runs] for result in results] == [
        [("worker", 2 * n)] for n in range(24)
    ]


def test_state_lasts_as_long_as_the_service(shop, folder):
    assert [shop.invoke("count").body for _ in range(2)] == [1, 2]
    with flowless.load(folder) as other:
        assert other.invoke("count").body == 1


def test_a_runs_data_is_freed_with_its_result(shop):
    body = {"n": 1, "text": "x" * 5000}
    shop.invoke("send", body)
    held = sys.getrefcount(body["text"])
    gc.disable()
    try:
        for _ in range(5):
            shop.invoke("send", body)
        still_held = sys.getrefcount(body["text"])
    finally:
        gc.enable()
    assert still_held == held


def test_events_can_be_read_in_any_order(shop):
    result = shop.invoke("send", {"n": 1})
    (later,) = result.runs
    assert later.events and result.events[-len(later.events) :] == later.events
