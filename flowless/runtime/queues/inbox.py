"""Remembers which messages have completed, which are running, and how often each was tried.

One item for each id in a queue, `inbox#<queue>#<id>`:

    v, expires     the format, and the item's time to live
    holder, lease  the run that has claimed it, and the time by which Lambda will have ended that run
    done           it completed, and is not to run again before this time
    tries:<copy>   the attempts of one SQS message; a resent or redriven copy starts anew
    wait:<copy>    how far its run had come when it was deferred (see `deferral`)
    dead:<copy>    that SQS message is in the dead-letter queue
"""

from __future__ import annotations

from os import urandom

from flowless.runtime.queues.limits import INBOX, RETENTION

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.runtime.queues.delivery import Delivery

    Json = dict[str, Any]

VERSION = {"N": "1"}
_ONE = {"N": "1"}
_LEASE_MARGIN = 2
"""Seconds past the invocation's deadline, for Lambda's own last moment and for clocks that differ."""


class Claim:
    """The right to run one delivery, where the source has no inbox."""

    counts_crashes = False

    def __init__(self, delivery: Delivery) -> None:
        self._delivery = delivery
        self.attempt = 0
        """From 1, once the claim is held."""
        self.busy_for = 0.0
        """If another run holds the claim, the seconds for which it can."""
        self.kept = ""
        """What an earlier delivery asked to `keep`."""

    def take(self) -> None:
        """Afterwards, with neither an `attempt` nor `busy_for`, there is nothing left to do."""
        self.attempt = self._delivery.receives

    def complete(self) -> None:
        pass

    def release(self, *, counted: bool = True, keep: str = "") -> None:
        """Let the message be tried again."""

    def bury(self) -> None:
        """Record that this copy is a dead letter."""


class InboxClaim(Claim):
    counts_crashes = True

    def __init__(self, delivery: Delivery) -> None:
        super().__init__(delivery)
        self._key = {"pk": {"S": f"{INBOX}{delivery.queue['name']}#{delivery.id}"}, "sk": {"S": "-"}}
        self._table = delivery.invocation.host.config["table"]
        self._holder = {"S": urandom(8).hex()}
        self._tries = f"tries:{delivery.record['messageId']}"
        self._wait = f"wait:{delivery.record['messageId']}"
        self._dead = f"dead:{delivery.record['messageId']}"

    def take(self) -> None:
        invocation = self._delivery.invocation
        now = invocation.host.clock.time()
        claim = {
            "v": VERSION,
            "expires": _seconds(now + RETENTION),
            "holder": self._holder,
            "lease": _seconds(invocation.deadline + _LEASE_MARGIN),
        }
        item = self._create(claim) if self._delivery.receives == 1 else {}
        if item.get("holder") != self._holder and not ("done" in item and float(item["done"]["N"]) >= now):
            item = self._take_over(claim, now)
        # A write that the SDK retried can find its own first try there.
        if item.get("holder") == self._holder:
            self.attempt = int(item[self._tries]["N"])
            self.kept = item.get(self._wait, {}).get("S", "")
        elif "done" not in item and self._dead not in item:
            self.busy_for = max(float(item["lease"]["N"]) - now, 0) + 1

    def complete(self) -> None:
        until = _seconds(self._delivery.invocation.host.clock.time() + RETENTION)
        item = {**self._key, "v": VERSION, "done": until, "expires": until}
        self._client.put_item(TableName=self._table, Item=item)

    def release(self, *, counted: bool = True, keep: str = "") -> None:
        change = {self._tries: {"N": "0" if counted else "-1"}}
        if keep:
            self._let_go("SET #1 = :1 ADD #0 :0", {**change, self._wait: {"S": keep}})
        else:
            self._let_go("ADD #0 :0", change)

    def bury(self) -> None:
        self._let_go("SET #0 = :0", {self._dead: {"BOOL": True}})

    def _create(self, claim: Json) -> Json:
        """Most messages are new, and this is the cheaper write. Gives the item that is there afterwards."""
        item = {**self._key, **claim, self._tries: _ONE}
        try:
            self._client.put_item(
                TableName=self._table,
                Item=item,
                ConditionExpression="attribute_not_exists(pk)",
                ReturnValuesOnConditionCheckFailure="ALL_OLD",
            )
        except self._client.exceptions.ConditionalCheckFailedException as unmet:
            return dict(unmet.response.get("Item", {}))
        return item

    def _take_over(self, claim: Json, now: float) -> Json:
        settings = ", ".join(f"{name} = :{name}" for name in claim)
        values = {**claim, "now": _seconds(now), "one": _ONE}
        return self._update(
            UpdateExpression=f"SET {settings} REMOVE done ADD #tries :one",
            ConditionExpression="(attribute_not_exists(done) OR done < :now)"
            " AND (attribute_not_exists(lease) OR lease < :now) AND attribute_not_exists(#dead)",
            ExpressionAttributeNames={"#tries": self._tries, "#dead": self._dead},
            ExpressionAttributeValues={f":{name}": value for name, value in values.items()},
            ReturnValues="ALL_NEW",
            ReturnValuesOnConditionCheckFailure="ALL_OLD",
        )

    def _let_go(self, update: str, attributes: Json) -> None:
        """The update knows the attributes, and their values, by number."""
        values = {f":{index}": value for index, value in enumerate(attributes.values())}
        self._update(
            UpdateExpression=f"{update} REMOVE holder, lease",
            ConditionExpression="holder = :h",
            ExpressionAttributeNames={f"#{index}": name for index, name in enumerate(attributes)},
            ExpressionAttributeValues={":h": self._holder, **values},
        )

    def _update(self, **params: Any) -> Json:
        """The attributes that were asked for, whether or not the condition held."""
        try:
            result: Json = self._client.update_item(TableName=self._table, Key=self._key, **params)
        except self._client.exceptions.ConditionalCheckFailedException as unmet:
            return dict(unmet.response.get("Item", {}))
        return dict(result.get("Attributes", {}))

    @property
    def _client(self) -> Any:
        return self._delivery.invocation.host.aws.client("dynamodb")


def _seconds(moment: float) -> dict[str, str]:
    return {"N": str(int(moment))}
