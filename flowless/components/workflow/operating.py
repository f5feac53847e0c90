"""Finds, signals and cancels the runs of a service from outside its functions."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any
from uuid import uuid4

from flowless.components.workflow.mailbox import Mailbox, checked_key, mailbox_key
from flowless.components.workflow.records import SHARDS, WAKE, key_at, prefix_of
from flowless.plugin import FlowError
from flowless.plugin.edits import Outline, UserError
from flowless.plugin.planning import unknown
from flowless.plugin.state import key_of, read_json

if TYPE_CHECKING:
    from flowless.plugin.edits import Stores
    from flowless.plugin.state import Item

STATES = ("waiting", "running", "retrying", "compensating", "failed")


def records_in(stores: Stores) -> list[Item]:
    with ThreadPoolExecutor(len(SHARDS)) as pool:
        shards = list(pool.map(lambda shard: stores.query(shard, shard[-1]), SHARDS))
    return [item for items in shards for item in items if _is_kept(item, stores)]


def _is_kept(item: Item, stores: Stores) -> bool:
    """DynamoDB takes days to delete what has expired."""
    return bool(item.get("expires", float("inf")) > stores.now())


def describe(record: Item) -> dict[str, Any]:
    """Without the message, which may hold what an operator is not to see."""
    is_waiting = record["state"] == "waiting"
    return {
        "id": record["id"],
        "flow": record["flow"],
        "correlationID": record.get("correlation"),
        "state": record["state"],
        "cancelled": "cancel" in record,
        "block": record.get("block"),
        "signal": record.get("signal") if is_waiting else None,
        "key": record.get("key"),
        "until": record.get("until"),
        "error": record.get("error"),
        "steps": [
            {"name": name, "finished": finished, "compensated": compensated}
            for name, finished, compensated in read_json(record.get("steps", "[]"))
        ],
    }


class Runs:
    """Its methods raise UserError."""

    def __init__(self, stores: Stores, outline: Outline) -> None:
        self._stores = stores
        self._outline = outline
        self._signals = sorted({it.facts["signal"] for it in outline.blocks if it.type == "wait-for"})

    def find(self, name: str, flow: str | None = None) -> list[Item]:
        """By a correlation id, a key or an event id."""
        stores, prefix = self._stores, prefix_of(name)
        found = stores.query(key_at(prefix)[0], prefix)
        for signal in self._signals:
            if last := (stores.items.get(mailbox_key(signal, name)) or {}).get("last"):
                found += filter(None, [stores.items.get(key_at(last))])
        if not found and len(name) == 32:
            # A run that has a correlation id is stored under that.
            found = [record for record in records_in(stores) if record["id"] == name]
        unique = {record["sk"]: record for record in found if _is_kept(record, stores)}
        return [record for record in unique.values() if flow in (None, record["flow"])]

    def find_one(self, name: str, flow: str | None = None) -> Item:
        found = self.find(name, flow)
        if not found:
            raise UserError(f'no run that waits or has failed has the id, correlation id or key "{name}"')
        if len(found) > 1:
            choices = ", ".join(f"{it['id']} of {it['flow']}" for it in found[:10])
            raise UserError(f'{len(found)} runs match "{name}"; give the id of one, and its flow: {choices}')
        return found[0]

    def signal(self, signal: str, key: str, value: Any) -> str | None:
        """Gives the id of the run that has it, or None if it is kept for a later wait."""
        if signal not in self._signals:
            raise UserError(unknown("signal", signal, self._signals))
        try:
            mailbox = Mailbox(
                self._stores.items, signal, checked_key(key, "the signal's"), self._stores.now()
            )
            taker = mailbox.post(uuid4().hex[:16], value)
        except FlowError as error:
            raise UserError(error.text) from None
        if to := taker or mailbox.unwoken():
            self.wake(to["flow"], to["run"], to["wait"])
        return taker["run"].split("#")[1] if taker else None

    def cancel(self, record: Item) -> None:
        """A waiting run stops now, and any other before its next step or at its next wait."""
        condition, table = "attribute_exists(#pk) AND #state <> :failed", self._stores.items
        now = table.try_update(key_of(record), "SET #cancel = :yes", condition, yes=True, failed="failed")
        if "cancel" not in now:
            advice = "has failed already; `flowless dlq discard` gives it up" if now else "has just ended"
            raise UserError(f"run {record['id']} {advice}")
        if "message" in now:
            self.wake(now["flow"], now["sk"], now["wait"])

    def wake(self, flow: str, run: str, wait: str) -> None:
        if not (queue := flow in self._outline.flows and self._outline.flows[flow].queues.get("own")):
            raise UserError(f'flow "{flow}" no longer has the wait of this run; deploy it as it was')
        self._stores.send_task(queue[1], WAKE, {"run": run, "wait": wait})
