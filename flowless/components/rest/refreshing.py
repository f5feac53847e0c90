"""Shares a refresh token between all invocations, since many providers let each one be used only once.

Its item in the table has:

    refresh                     the newest refresh token; absent until the configured one has been used
    access, goodUntil, purpose  the newest access token, and a digest of the request that gave it
    owner, until                the lease of whoever is asking the provider

The key is a digest of the configured token. So a new one starts afresh, connectors with the same one share
it, and a function that lacks it cannot find the item.
"""

from __future__ import annotations

import os
from os import urandom

from flowless.components.rest.oauth import WHAT, Grant, Tokens
from flowless.plugin import INTERMITTENT, FlowError
from flowless.plugin.http import TimeLimit, is_loopback, locate
from flowless.plugin.state import DAY, attempts_within, digest, setting, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.components.rest.oauth import Assert
    from flowless.components.rest.settings import Auth
    from flowless.plugin import Host, Message
    from flowless.plugin.http import Fetcher
    from flowless.plugin.state import Item

PREFIX = "oauth#"
_KEPT = 400 * DAY
_TIME_TO_ASK = 2.0
"""With less time left, the answer could come too late, and the only valid token would be lost with it."""
_TIME_TO_SAVE = 0.5
_LONGEST_EXCHANGE = 30.0
# The SDK's repeat of a call that did succeed must not lose to itself.
_IS_FREE = "attribute_not_exists(#until) OR #until <= :now OR #owner = :owner"


class RefreshedTokens(Tokens):
    def __init__(self, host: Host, auth: Auth, fetcher: Fetcher, asserted: Assert | None) -> None:
        super().__init__(host, auth, fetcher, asserted)
        self._first = auth.refresh_token.strip()
        self._key = PREFIX + digest(self._first), "token"
        self._purpose = digest(auth.token_url, sorted(self._fields.items()))
        self._unsaved: tuple[str, Grant] | None = None
        """A refresh token that was spent, and what it gave, while the table lacks that."""

    def get(self, message: Message, refused: str = "") -> str:
        with self._lock:
            self._save(message)
        return super().get(message, refused)

    def _renew(self, message: Message, refused: str) -> Grant:
        if self._unsaved:
            raise FlowError(
                f"{WHAT} was not made: the last refresh token is not saved yet", kind=INTERMITTENT
            )
        table, owner, clock = table_of(self._host), urandom(8).hex(), self._host.clock
        for _ in attempts_within(min(message.run.time_left() - _TIME_TO_ASK, 2 * _LONGEST_EXCHANGE)):
            item = table.get(self._key) or {}
            if grant := self._stored(item, refused):
                return grant
            seconds = min(message.run.time_left(), _LONGEST_EXCHANGE)
            if seconds < _TIME_TO_ASK:
                raise FlowError(f"{WHAT} was not made: it needs {_TIME_TO_ASK:g}s", kind=INTERMITTENT)
            if item.get("until", 0) > (now := clock.time()):
                continue
            time_limit = TimeLimit(seconds - _TIME_TO_SAVE)
            lease: Item = {"owner": owner, "until": now + seconds + 1, "expires": int(now + _KEPT)}
            if leased := table.update(self._key, setting(lease), _IS_FREE, now=now, **lease):
                try:
                    # Another invocation may have finished a refresh since the item was read.
                    return self._stored(leased, refused) or self._refresh(message, leased, time_limit)
                finally:
                    self._release(message, owner)
        raise FlowError(f"{WHAT} was not made: another invocation is still making one", kind=INTERMITTENT)

    def _stored(self, item: Item, refused: str) -> Grant | None:
        grant = Grant(item.get("access", ""), item.get("goodUntil", 0))
        is_usable = item.get("purpose") == self._purpose and grant.serves(self._host.clock.time(), refused)
        return grant if is_usable else None

    def _refresh(self, message: Message, item: Item, time_limit: TimeLimit) -> Grant:
        """The time limit has no lane, so that a failure in another branch cannot cancel the request."""
        stored = item.get("refresh", self._first)
        spent = self._read_file() or stored
        try:
            grant = self._ask(
                lambda request: self._fetcher.send(request, time_limit, follow=False),
                self._fields | {"refresh_token": spent},
            )
        except TimeoutError:
            raise FlowError(f"{WHAT} failed: timed out", kind=INTERMITTENT) from None
        grant.refresh_token = grant.refresh_token or spent
        self._unsaved = stored, grant
        self._write_file(grant.refresh_token)
        self._save(message)
        return grant

    def _save(self, message: Message) -> None:
        """After a failure, each later call tries again."""
        if not self._unsaved:
            return
        was, grant = self._unsaved
        changes: Item = {
            "refresh": grant.refresh_token,
            "access": grant.token,
            "goodUntil": grant.good_until,
            "purpose": self._purpose,
        }
        # If another invocation has refreshed since, its token is the newer one.
        condition = "attribute_not_exists(#refresh) OR #refresh = :was"
        try:
            table_of(self._host).update(self._key, setting(changes), condition, was=was, **changes)
            self._unsaved = None
        except Exception as error:
            self._warn(message, "the new refresh token is not saved yet", error)

    def _release(self, message: Message, owner: str) -> None:
        """While the new token is unsaved, the lease keeps others from using the spent one."""
        try:
            if not self._unsaved:
                table_of(self._host).update(
                    self._key, "REMOVE #owner, #until", "#owner = :owner", owner=owner
                )
        except Exception as error:
            self._warn(message, "lease not released; it runs out by itself", error)

    def _warn(self, message: Message, text: str, error: Exception) -> None:
        self._host.logger.write("warn", f"oauth2: {text}", "", message, {"error": repr(error)})

    def _file(self) -> str:
        """A local run's table ends with the run, but a real provider remembers which token was spent."""
        if not self._host.local or is_loopback(locate(self._auth.token_url)[0][1]):
            return ""
        return os.path.join(self._host.folder, ".flowless", "oauth", digest(self._first))

    def _read_file(self) -> str:
        if not os.path.exists(path := self._file()):
            return ""
        with open(path, encoding="utf-8") as file:
            return file.read()

    def _write_file(self, token: str) -> None:
        if token != self._first and (path := self._file()):
            from tempfile import NamedTemporaryFile

            os.makedirs(folder := os.path.dirname(path), exist_ok=True)
            # Only its owner can read a temporary file.
            with NamedTemporaryFile("w", encoding="utf-8", dir=folder, delete=False) as file:
                file.write(token)
            os.replace(file.name, path)
