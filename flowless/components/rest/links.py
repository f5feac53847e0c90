"""URLs that an API hands out, such as that of its next page."""

from __future__ import annotations

import re
from contextlib import suppress
from urllib.parse import unquote, urljoin

from flowless.plugin import FlowError
from flowless.plugin.http import locate, url_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from flowless.components.rest.connector import HttpClient
    from flowless.plugin.http import Reply

# A URL, and so a title, can hold commas and semicolons.
_LINK = r'<([^<>]*+)>((?:[^"<]++|"(?:[^"\\]++|\\.)*+")*+)'
_PARAMETER = r';\s*+([\w*-]++)\s*+=\s*+(?:"((?:[^"\\]++|\\.)*+)"|([^\s;,"]++))'


def read_links(reply: Reply) -> dict[str, str | None]:
    """The absolute URLs in the `Link` header, by relation. `next` is always among them, if only as None."""
    links: dict[str, str | None] = {}
    for url, parameters in re.findall(_LINK, reply.headers.get("link", "")):
        found = re.findall(_PARAMETER, parameters)
        relations = next((quoted or bare for name, quoted, bare in found if name.lower() == "rel"), "")
        for relation in relations.lower().replace("'", "").split():
            with suppress(ValueError):
                links.setdefault(relation, urljoin(reply.request.url, url.strip()))
    return {"next": None, **links}


def link_target(client: HttpClient, current: str, link: Any) -> str:
    """The path and query of a link, as a browser at `current` would read it. Another origin is refused."""
    try:
        if type(link) is not str:
            raise ValueError
        origin, target = locate(urljoin(url_of(client.origin, current), link.strip()))
    except ValueError:
        raise FlowError("the link is not an http:// or https:// URL, nor a part of one") from None
    # A server behind a load balancer often writes http:// in its links. The request still goes over TLS.
    if origin != client.origin and (origin, client.origin) != (
        ("http", origin[1], 80),
        ("https", origin[1], 443),
    ):
        raise FlowError(
            f"the link leads to {url_of(origin, '')[:200]}, which is not the origin of the baseURL "
            f'of connector "{client.name}"; another origin needs a connector of its own'
        )
    # The connector adds its own query to every request.
    path, _, query = target.partition("?")
    added = {_key(field) for field in client.query.split("&")}
    query = "&".join([field for field in query.split("&") if _key(field) not in added])
    return f"{path}?{query}" if query else path


def _key(field: str) -> str:
    return unquote(field.partition("=")[0])
