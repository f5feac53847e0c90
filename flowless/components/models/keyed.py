"""What the connectors share that reach a provider over HTTP, with an API key.

A call is one POST of JSON. The providers' own libraries take a second or two to import, so they are not used.
"""

from __future__ import annotations

from flowless.components.models.interface import Model, no_model, too_slow
from flowless.plugin import INTERMITTENT, Duration, FlowError, Host, Setting, dumps, from_json
from flowless.plugin.http import Fetcher, Request, TimeLimit, locate

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Annotated, Any, TypeVar

    T = TypeVar("T")

TWO_MINUTES = Duration(120)
_LARGEST_ANSWER = 64 << 20
_LOCK_TIMED_OUT = 409
"""What the status means to the providers, whose own libraries try again."""
_API = "the model's API"


class KeyedModel(Model):
    home: str
    """The provider's own base URL."""
    headers: tuple[tuple[str, str], ...] = ()

    def __init__(
        self,
        host: Host,
        model: str = "",
        api_key: str = "",
        base_url: Annotated[str, Setting(key="baseURL")] = "",
        max_tokens: Annotated[int, Setting(least=1)] = 4096,
        timeout: Annotated[Duration, Setting(least=0.001)] = TWO_MINUTES,
    ) -> None:
        self._host = host
        self._clock = host.clock
        self._model = model
        self._key = api_key.strip()
        self._url = base_url.rstrip("/") or self.home
        self._max_tokens = max_tokens
        self._timeout = timeout
        self._fetcher = Fetcher(timeout, _LARGEST_ANSWER)

    def _post(self, path: str, content: dict[str, Any], seconds: float, read: Callable[[Any], T]) -> T:
        """Gives what `read` makes of the answer. Trying again is left to `retry` or the queue."""
        time_limit = TimeLimit(min(seconds, self._timeout))
        try:
            reply = self._fetcher.send(self._request(path, content), time_limit, follow=False)
        except TimeoutError:
            raise too_slow() from None
        if reply.status >= 300:
            error = reply.failure(_API, [self._key], self._clock.time())
            if reply.status == _LOCK_TIMED_OUT:
                error.kind = INTERMITTENT
            elif reply.status in (401, 403):
                self._host.check_rotation(error)
            raise error
        try:
            return read(from_json(reply.body.decode()))
        except (AttributeError, LookupError, TypeError, ValueError):
            # A gateway can fill a 200 with a page, or with the error of the server behind it.
            said = reply.failure("it", [self._key], self._clock.time()).text
            raise FlowError(f"the answer is not in the form of {_API}; {said}", kind=INTERMITTENT) from None

    def _request(self, path: str, content: dict[str, Any]) -> Request:
        """The settings are checked here, since a run on mocks needs none of them."""
        if not content["model"]:
            raise no_model()
        if self._url == self.home and not self._key:
            raise FlowError('the model\'s connector has no "apiKey"')
        if not (self._key.isascii() and self._key.isprintable()):
            raise FlowError('the "apiKey" of the model\'s connector holds a character that no key has')
        try:
            origin, target = locate(self._url)
        except ValueError as error:
            raise FlowError(f'the "baseURL" of the model\'s connector {error}') from None
        base, mark, query = target.partition("?")
        target = base.rstrip("/") + path + mark + query
        headers = {"accept": "application/json", "content-type": "application/json", **dict(self.headers)}
        if self._key:
            headers["authorization"] = f"Bearer {self._key}"
        # Not `to_json`, which sorts keys: a model writes a tool's arguments in its schema's order.
        body = dumps(content, separators=(",", ":")).encode()
        return Request(f"the call of {_API}", "POST", origin, target, headers, body)
