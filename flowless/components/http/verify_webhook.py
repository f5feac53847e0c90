from __future__ import annotations

from binascii import a2b_base64

from flowless.components.http.serving import Refusal
from flowless.components.http.webhook_signatures import SCHEMES
from flowless.plugin import (
    CALLER,
    STOP,
    Duration,
    Expr,
    FlowError,
    Halt,
    Host,
    Invocation,
    Message,
    Place,
    Setting,
    Step,
    block,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated, Any, Literal

_FIVE_MINUTES = Duration(300)
_VERIFIED = "__verified"
"""A hidden variable, with which a durable route's queue says that the request was checked as it came."""


@block("verify-webhook", plan="flowless.components.http.webhook_plan:plan", effect="")
def verify_webhook(
    host: Host,
    place: Place,
    provider: Annotated[Literal["stripe", "github", "slack", "shopify", "standard"], Setting(fixed=True)],
    secret: Expr,
    tolerance: Annotated[Duration, Setting(least=1)] = _FIVE_MINUTES,
    is_first: Annotated[bool, Setting(planned=True)] = False,
) -> Step:
    """Check a webhook's signature, and answer 401 with `{"error": "unauthorized"}` unless it is good.

    It reads the request's headers and exact body itself. As the flow's first block, it acts before the body
    is parsed, and before a `durable` route queues it. A run without a request, such as `flowless invoke`
    makes, passes it.

    On a `durable` route it must be the first block, and a retry does not check the signature again. On other
    routes it may come later, such as after a block that looks up the secret.

    provider: Whose signature it is. `standard` is Standard Webhooks, which Svix sends too.
    secret: The signing secret. While you rotate it, give a list such as `[env.SECRET, ?env.?OLD_SECRET]`, and
        a request passes if any of them signed it. An empty secret is ignored, and with none every request is
        refused.
    tolerance: How far from now the signed time may be. GitHub and Shopify sign no time.
    """
    scheme = SCHEMES[provider]

    def rejection_reason(event: Any, message: Message) -> str:
        found = secret(message)
        secrets = found if type(found) is list else [found]
        if not all(each is None or type(each) is str for each in secrets):
            raise FlowError('"secret" must be text, or a list of texts')
        # Anyone can sign with an empty secret.
        if not (secrets := [each for each in secrets if each]):
            return "no secret is set"
        sent = event.get("body") or ""
        body = a2b_base64(sent) if event.get("isBase64Encoded") else sent.encode(errors="replace")
        try:
            return scheme.rejection_reason(
                event.get("headers") or {}, body, secrets, host.clock.time(), tolerance
            )
        except ValueError as error:
            raise FlowError(str(error)) from None

    def check_request(event: Any, message: Message) -> None:
        try:
            reason = rejection_reason(event, message)
        except FlowError as error:
            fields = {"error": error.text, "event_id": message.event_id}
            host.logger.write("error", "the webhook cannot be verified", place.origin, fields=fields)
            raise Refusal(500, "flow failed") from None
        if reason:
            host.logger.write("info", "webhook rejected", place.origin, fields={"reason": reason})
            raise Refusal(401, "unauthorized")
        message.vars[_VERIFIED] = True

    def run(message: Message) -> Halt:
        if is_first and message.vars.pop(_VERIFIED, False):
            return None
        if event := message.run.invocation.request:
            reason = rejection_reason(event, message)
        else:
            reason = "" if message.run.transport is CALLER else "it was queued with no check of its signature"
        if not reason:
            return None
        host.logger.write("info", "webhook rejected", place.origin, message, {"reason": reason})
        message.set_body({"error": "unauthorized"})
        message.vars["httpStatus"] = 401
        message.run.reject(place, reason, 401)
        return STOP

    if is_first:
        host.request_checks[place.origin] = check_request
    return run


def precheck(event: Any, message: Message, invocation: Invocation) -> None:
    """What the source of a flow with this block calls before it reads the body. Raises Refusal."""
    invocation.request = event
    for check in message.host.request_checks.values():
        check(event, message)
