from __future__ import annotations

from hmac import compare_digest
from html import escape

from flowless.components.workflow.links import ID_LENGTH, link_key, token_of
from flowless.components.workflow.sending import send_signal
from flowless.plugin import COMPLETED, STOP, Host, Invocation, Message, Setting, Trigger, source
from flowless.plugin.state import read_json, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any

    from flowless.plugin.state import Item

    Json = dict[str, Any]

_HEADERS = {
    "content-type": "text/html; charset=utf-8",
    "cache-control": "no-store",
    "referrer-policy": "no-referrer",
    "x-robots-tag": "noindex",
    "content-security-policy": (
        "default-src 'none'; style-src 'unsafe-inline'; form-action 'self'; frame-ancestors 'none'"
    ),
}
_PAGE = (
    '<!doctype html><html lang="en"><meta charset="utf-8">'
    '<meta name="viewport" content="width=device-width"><title>{title}</title>'
    '<body style="font:1.1rem system-ui;max-width:36rem;margin:4rem auto;padding:0 1rem">'
    "<h1>{title}</h1>{content}</body></html>"
)
_FORM = (
    '<form method="post"><input type="hidden" name="confirm" value="yes">'
    '<button style="font:inherit;padding:.6rem 1.4rem">{}</button></form>'
)


@source("signal-links", plan="flowless.components.workflow.plan:plan_link_source")
def signal_links(host: Host, path: Annotated[str, Setting(fixed=True)] = "/signals") -> Trigger:
    """Serve the links that `signal-link` blocks make, on a route of the service's API.

    When a person confirms a link, the flow runs with the signal's value as its body, and with `vars.signal`,
    `vars.key` and `vars.choice`. If it completes, the signal is sent. Its `process` may be `[]`.

    If the service has an authorizer, give this flow `aws: {authorizer: {type: none}}`, so that a person can
    open the links.

    path: Where the links start. A change to it breaks those that have been sent.
    """

    def confirm(id: str, item: Item, choice: str, invocation: Invocation) -> Json:
        table, title, value = table_of(host), item["title"], read_json(item["choices"])[choice]
        if "chosen" not in item:
            vars = {"signal": item["signal"], "key": item["key"], "choice": choice}
            run = invocation.run(Message(host, value, vars))
            if run.error:
                return _text(500, title, "That did not work, and nothing was decided. Please try again.")
            if run.ending != COMPLETED or run.outcome == STOP:
                return _text(403, title, "This was not accepted, and nothing was decided.")
            change = "SET #chosen = if_not_exists(#chosen, :choice)"
            item = table.try_update(link_key(id), change, "attribute_exists(#pk)", choice=choice)
        # After a crash, the next use of any of the links sends what was chosen first.
        chosen = item["chosen"]
        send_signal(invocation, item["signal"], item["key"], id, read_json(item["choices"])[chosen])
        table.update(link_key(id), "SET #sent = :sent", "attribute_exists(#pk)", sent=True)
        return _text(200, title, f"Your answer is recorded: {chosen}.") if chosen == choice else _spent(item)

    def serve(event: Any, invocation: Invocation) -> Json:
        method, token = event["requestContext"]["http"]["method"], event["rawPath"].rpartition("/")[2]
        if method not in ("GET", "HEAD", "POST"):
            return {"statusCode": 405, "headers": {"allow": "GET, HEAD, POST"}}
        id = token[:ID_LENGTH]
        item = (table_of(host).get(link_key(id)) if token.isascii() and token.isalnum() else None) or {}
        names = read_json(item.get("choices", "{}"))
        choice = next((it for it in names if compare_digest(token_of(id, item["secret"], it), token)), None)
        if choice is None:
            return _text(404, "Link not found", "This link is not valid. It may have been cut short.")
        if "sent" in item:
            return _spent(item)
        if "chosen" not in item and item["until"] <= host.clock.time():
            return _text(410, item["title"], "This link has expired.")
        if method == "POST" and _is_confirmed(event):
            return confirm(id, item, choice, invocation)
        return _page(200, item["title"], _FORM.format(escape(choice)))

    return serve


def _is_confirmed(event: Json) -> bool:
    """The gateway gives a form's body in base64. A scanner's bare POST has none."""
    return event.get("body") in ("confirm=yes", "Y29uZmlybT15ZXM=")


def _spent(item: Item) -> Json:
    return _text(410, item["title"], f"This has been answered already: {item['chosen']}.")


def _text(status: int, title: str, text: str) -> Json:
    return _page(status, title, f"<p>{escape(text)}</p>")


def _page(status: int, title: str, content: str) -> Json:
    return {
        "statusCode": status,
        "headers": _HEADERS,
        "body": _PAGE.format(title=escape(title), content=content),
    }
