"""The signals for one name and key, and the run that waits for the next. They share one item.

signal#<name, key>   signals   oldest first, each with its `id`, `value` and time `until`. One that has
                               gone to a wait has that wait as `to`, and stays so that a repeat is known
                     waiter    the `wait`, its run's `flow` and `run` record, and its `lease`
                     last      the record of the last run that waited
                     stamp     new with every write
"""

from __future__ import annotations

from os import urandom

from flowless.components.workflow.records import key_at
from flowless.plugin import INTERMITTENT, FlowError
from flowless.plugin.delivery import byte_size
from flowless.plugin.limits import LONGEST_TIMER, REMEMBERED
from flowless.plugin.state import blobs, key_text, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, TypeVar

    from flowless.plugin import Host
    from flowless.plugin.state import Item, Key, Table

    Json = dict[str, Any]
    Result = TypeVar("Result")

SIGNALS = "signal#"
LARGEST_VALUE = 32_000
MOST_SIGNALS = 100
_LARGEST_ITEM = 350_000
_TRIES = 20


def mailbox_key(signal: str, key: str) -> Key:
    return SIGNALS + key_text(signal, key), "-"


def checked_key(key: str, what: str) -> str:
    """Unrelated runs would otherwise share it."""
    if key.strip() in ("", "null"):
        raise FlowError(f"{what} key is {'null' if key.strip() else 'empty'}")
    if byte_size(key) > 1000:
        raise FlowError(f"{what} key has more than 1,000 bytes")
    return key


def checked_value(value: Any) -> Any:
    if (size := byte_size(blobs.write_json(value))) > LARGEST_VALUE:
        raise FlowError(f"the signal's value has {size:,} bytes, and the limit is {LARGEST_VALUE:,}")
    return value


class Mailbox:
    """Each method can be repeated, with the same result."""

    def __init__(self, table: Table, signal: str, key: str, now: float) -> None:
        self._table = table
        self._key = mailbox_key(signal, key)
        self._signal = signal
        self._now = now
        self._signals: list[Json] = []
        self._waiter: Json | None = None

    def post(self, id: str, value: Any) -> Json | None:
        """Gives the wait that has the signal, which is then to be woken, or None if it is kept."""
        checked_value(value)

        def change() -> Json | None:
            if (signal := next((each for each in self._signals if each["id"] == id), None)) is None:
                self._signals.append(
                    signal := {"id": id, "value": value, "until": int(self._now + LONGEST_TIMER)}
                )
                if self._waiter and self._is_live(self._waiter):
                    self._give(signal, self._waiter)
            return signal.get("to")

        return self._change(change)

    def unwoken(self) -> Json | None:
        """After `post`: the wait that has an earlier signal and still sleeps, since its sender failed.

        An HTTP caller or an operator then tries again, with a new id.
        """
        to = next((each["to"] for each in reversed(self._signals) if "to" in each), None)
        record = (to and self._table.get(key_at(to["run"]))) or {}
        return to if to and "message" in record and record["wait"] == to["wait"] else None

    def take(self, waiter: Json, may_wait: bool) -> Json | None:
        """The wait's signal, if one has come. Otherwise the next will go to it, provided it `may_wait`."""

        def change() -> Json | None:
            if signal := self._signal_of(waiter["wait"]):
                return signal
            other = self._waiter if self._waiter and self._waiter["wait"] != waiter["wait"] else None
            if signal := next((each for each in self._signals if "to" not in each), None):
                self._give(signal, waiter)
            elif other and may_wait and self._is_live(other):
                raise self._taken_by(other)
            elif may_wait or not other:
                self._waiter = waiter if may_wait else None
            return signal

        return self._change(change, waiter["run"])

    def withdraw(self, wait: str) -> None:
        def change() -> None:
            if self._waiter and self._waiter["wait"] == wait:
                self._waiter = None

        self._change(change)

    def awaits(self, wait: str) -> bool:
        self._read()
        return bool(self._waiter and self._waiter["wait"] == wait)

    def _signal_of(self, wait: str) -> Json | None:
        return next((each for each in self._signals if each.get("to", {}).get("wait") == wait), None)

    def _give(self, signal: Json, waiter: Json) -> None:
        to = {name: waiter[name] for name in ("wait", "flow", "run")}
        # A run that has been woken can become a dead letter before it takes the signal.
        signal.update(to=to, until=int(self._now + LONGEST_TIMER))
        self._waiter = None

    def _is_live(self, waiter: Json) -> bool:
        """A run that has not been stored by the end of its lease has crashed, or failed."""
        return bool(waiter["lease"] > self._now) or self._is_stored(waiter)

    def _is_stored(self, waiter: Json) -> bool:
        record = self._table.get(key_at(waiter["run"])) or {}
        return record.get("wait") == waiter["wait"] and record["state"] in ("waiting", "running")

    def _taken_by(self, other: Json) -> FlowError:
        error = FlowError(
            f'run {other["run"].split("#")[1]} of flow "{other["flow"]}" already waits for signal '
            f'"{self._signal}" with this key'
        )
        if not self._is_stored(other):
            error.kind, error.is_wait = INTERMITTENT, True
        return error

    def _read(self) -> Item:
        item = self._table.get(self._key) or {}
        signals = blobs.read_json(item.get("signals", "[]"))
        self._signals = [each for each in signals if each["until"] > self._now]
        self._waiter = blobs.read_json(item.get("waiter", "null"))
        return item

    def _change(self, change: Callable[[], Result], last: str = "") -> Result:
        for _ in range(_TRIES):
            old = self._read()
            before = self._texts()
            result = change()
            if self._texts() == before:
                return result
            self._make_room()
            ends = [self._now + REMEMBERED, *(each["until"] for each in self._signals)]
            ends += [self._waiter["until"] + REMEMBERED] if self._waiter else []
            stamp = urandom(8).hex()
            item = {
                **self._texts(),
                "last": last or old.get("last"),
                "stamp": stamp,
                "expires": int(max(ends)),
            }
            # What only serves to know a repeat does not stop a destroy.
            item["transient"] = all("to" in each for each in self._signals) or None
            if self._table.put(
                self._key, item, "attribute_not_exists(#pk) OR #stamp = :read", read=old.get("stamp", "")
            ):
                return result
        raise FlowError("other runs kept changing this key's signals", kind=INTERMITTENT)

    def _texts(self) -> Item:
        return {"signals": blobs.write_json(self._signals), "waiter": blobs.write_json(self._waiter)}

    def _make_room(self) -> None:
        while len(self._signals) > MOST_SIGNALS or byte_size(self._texts()["signals"]) > _LARGEST_ITEM:
            if "to" not in self._signals[0]:
                limit = f"{MOST_SIGNALS} signals or {_LARGEST_ITEM:,} bytes"
                raise FlowError(
                    f'no wait has taken the signals "{self._signal}" of this key; it holds {limit}'
                )
            del self._signals[0]


def mailbox_of(host: Host, signal: str, key: str) -> Mailbox:
    return Mailbox(table_of(host), signal, key, host.clock.time())


def release(host: Host, record: Item) -> None:
    """For a cancelled run: the next signal is kept for another."""
    if "signal" in record:
        mailbox_of(host, record["signal"], record["key"]).withdraw(record["wait"])
