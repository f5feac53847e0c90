"""The plan of `verify-webhook`."""

from __future__ import annotations

import re

from flowless.components.http.verify_webhook import precheck
from flowless.components.http.webhook_signatures import SCHEMES
from flowless.plugin.planning import Expression, Site, credentials


def plan(site: Site, *, provider: str, secret: Expression) -> None:
    scheme = SCHEMES[provider]
    if secret.is_constant:
        site.warn("a secret written here is in the bundle for all to read; take it from env", "secret")
    if "tolerance" in site.settings.given and not scheme.is_timed:
        site.problem(
            f"{provider} signs no time; use dedupe to keep a request from being repeated", "tolerance"
        )
    site.needs.routes.signers.append(scheme.sign)
    # A one-way call can still give the flow a source.
    site.later(_plan_place)


def _plan_place(site: Site) -> None:
    function = site.function
    if (source := function.flow.source) is None:
        return
    if source.type != "http":
        site.problem(
            f'a signature is checked where the request arrives, and "{function.name}" has no http source'
        )
        return
    if site.block in credentials.after_stored_waits(function):
        site.problem(
            "the message can be stored before it comes here, without its request; put this block first"
        )
    reads_body = re.search(r"\bbody\b", site.settings.secret.source)
    is_first = function.flow.process.blocks[0] is site.block and not reads_body
    if site.needs.routes.durable and not is_first:
        site.problem(
            "a durable route checks the signature before it reads the body and queues it, so this must be "
            'the first block of its flow, with a "secret" that does not read the body'
        )
    site.provide(is_first=is_first)
    function.provided.setdefault(source, {})["precheck"] = precheck
