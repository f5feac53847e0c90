from __future__ import annotations

from os import urandom

from flowless.components.workflow.journal import Visit
from flowless.components.workflow.links import ID_LENGTH, link_key, token_of
from flowless.components.workflow.mailbox import checked_key, checked_value
from flowless.plugin import Expr, Host, Message, Place, Setting, Step, TextExpr, block
from flowless.plugin.limits import REMEMBERED
from flowless.plugin.state import blobs, setting, table_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


@block(
    "signal-link",
    plan="flowless.components.workflow.plan:plan_link",
    effect="variables",
    state="flowless.components.workflow.stored:SenderState",
)
def signal_link(
    host: Host,
    place: Place,
    signal: Annotated[str, Setting(fixed=True, least=1, most=100)],
    key: TextExpr,
    choices: Annotated[dict[str, Expr], Setting(least=1, most=10)],
    title: TextExpr | None = None,
    as_: Annotated[str, Setting(least=1)] = "links",
    path: Annotated[str, Setting(planned=True)] = "",
    lasts: Annotated[float, Setting(planned=True)] = 0,
) -> Step:
    """Make links, such as for an e-mail, with which a person sends a signal.

    ```yaml
    - {type: signal-link, signal: approval, key: body.id, choices: {Approve: "true", Refuse: "false"}}
    - {type: log, message: '"approve at " + vars.links.Approve'}
    ```

    A link holds a 128-bit secret, and whoever has the link can use it. It opens a page with a button, so a
    mail scanner that fetches it decides nothing. Once one of the links is used, all are spent. They expire
    with the longest `timeout` of the waits for the signal.

    The service needs a flow with a `signal-links` source, which serves them. The links start with the API's
    address, or with `aws.domain` if the service has one.

    signal: Its name.
    key: Which run it is for.
    choices: The signal's value for each link, by the link's name, which is also on its button.
    title: The page's heading. By default, the signal's name and the key.
    as: The variable that gets the links' URLs, by their names.
    """

    def run(message: Message) -> None:
        name = checked_key(key(message), "signal-link")
        values = blobs.write_json(
            {choice: checked_value(value(message)) for choice, value in choices.items()}
        )
        # A retry makes the same links, so that it does not send a second, different mail.
        visit, restart = Visit(message, place).id, message.run.progress.restart
        id = message.derive_id(host.flow.name, visit, restart, signal, name, values)[:ID_LENGTH]
        until = host.clock.time() + lasts
        facts = {
            "signal": signal,
            "key": name,
            "title": message.redact(title(message) if title else f"{signal}: {name}")[:1000],
            "choices": values,
            "until": until,
            "expires": int(until + REMEMBERED),
        }
        change = f"{setting(facts)}, #secret = if_not_exists(#secret, :secret)"
        item = table_of(host).try_update(link_key(id), change, "", secret=urandom(16).hex(), **facts)
        urls = {choice: f"{host.api_url}{path}/{token_of(id, item['secret'], choice)}" for choice in choices}
        message.set_variable(as_, urls)

    return run
