"""What the connectors share that reach a provider through its own library, with an API key."""

from __future__ import annotations

from functools import cached_property
from importlib import import_module

from flowless.runtime.definitions import Duration, Setting
from flowless.runtime.host import Host
from flowless.runtime.models.failures import usable_key
from flowless.runtime.models.interface import Model

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

_TWO_MINUTES = Duration(120)


class KeyedModel(Model):
    home: str
    """The provider's own base URL."""
    library: str
    client_class: str
    """Its name in the library."""

    def __init__(
        self,
        host: Host,
        model: str = "",
        api_key: str = "",
        base_url: Annotated[str, Setting(key="baseURL")] = "",
        max_tokens: Annotated[int, Setting(least=1)] = 4096,
        timeout: Annotated[Duration, Setting(least=0.001)] = _TWO_MINUTES,
    ) -> None:
        self._model = model
        self._key = api_key.strip()
        self._url = base_url.rstrip("/") or self.home
        self._max_tokens = max_tokens
        self._timeout = timeout
        if not host.local:
            # It takes seconds, which the first run should not pay. A local run on mocks never needs it.
            import_module(f"{self.library}.resources")

    @cached_property
    def _client(self) -> Any:
        library = import_module(self.library)
        # The flow's `retry` or its queue tries again. A redirect would take the key to another host.
        return getattr(library, self.client_class)(
            api_key=usable_key(self._key, self._url == self.home),
            base_url=self._url,
            max_retries=0,
            http_client=library.DefaultHttpxClient(follow_redirects=False),
        )
