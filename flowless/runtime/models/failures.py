"""The failures of the Anthropic and OpenAI libraries, which are built alike, as flow errors."""

from __future__ import annotations

from contextlib import contextmanager

from flowless.runtime.errors import INTERMITTENT, LOGICAL, FlowError
from flowless.runtime.masking import Masker

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator
    from typing import Any

_LONGEST_DETAIL = 300


def usable_key(key: str, is_needed: bool) -> str:
    """Never empty, or the library would take a key from the environment and send it to this server."""
    if is_needed and not key:
        raise FlowError('the model\'s connector has no "apiKey"')
    if not (key.isascii() and key.isprintable()):
        raise FlowError('the "apiKey" of the model\'s connector holds a character that no key has')
    return key or "none"


@contextmanager
def classified(library: Any, key: str) -> Iterator[None]:
    try:
        yield
    except library.APIStatusError as error:
        status, wait = error.status_code, error.response.headers.get("retry-after", "")
        passing = status in (408, 409, 429) or status >= 500
        # Servers quote the key that they refuse.
        said = error.response.text
        detail = (Masker([key])(said).replace(key, "***") if key else said)[:_LONGEST_DETAIL]
        raise FlowError(
            f"the model's API returned {status}: {detail}",
            kind=INTERMITTENT if passing else LOGICAL,
            status=status,
            retry_after=int(wait) if wait.isdecimal() else None,
        ) from None
    except library.APITimeoutError:
        raise FlowError("the model did not answer in time", kind=INTERMITTENT) from None
    except library.APIConnectionError as error:
        cause = type(error.__cause__).__name__
        raise FlowError(f"the model's API could not be reached: {cause}", kind=INTERMITTENT) from None
    except (library.APIError, AttributeError, LookupError, TypeError, ValueError) as error:
        # The libraries do not check a 200, which a gateway can fill with a page or with an error.
        text = f'the answer is not in the form of this API ({type(error).__name__}); check "baseURL"'
        raise FlowError(text, kind=INTERMITTENT) from None
