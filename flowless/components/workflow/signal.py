from __future__ import annotations

from flowless.components.workflow.mailbox import checked_key
from flowless.components.workflow.sending import send_signal
from flowless.plugin import Expr, Message, Place, Setting, Step, TextExpr, block
from flowless.plugin.sending import lineage
from flowless.plugin.state import blobs

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Annotated


@block(
    "signal",
    plan="flowless.components.workflow.plan:plan_signal",
    state="flowless.components.workflow.stored:SenderState",
)
def signal(
    place: Place,
    signal: Annotated[str, Setting(fixed=True, least=1, most=100)],
    key: TextExpr,
    value: Expr | None = None,
    as_: str = "",
) -> Step:
    """Send a signal to the run that waits for it in a `wait-for`, in any flow of the service.

    If none waits, the signal is kept for a year, for the next that does. A retry sends it only once.

    `validate` refuses a signal that no `wait-for` takes.

    signal: Its name.
    key: Which run it is for.
    value: What the wait gets, of up to 32 KB. By default, the body.
    as: A variable that gets true if a run was waiting, and false if the signal is kept.
    """

    def run(message: Message) -> None:
        name, sent = checked_key(key(message), "signal"), value(message) if value else message.body
        id, mark = lineage.send_id(
            message, place, "signal", ascii((signal, name)), blobs.write_json(sent), False
        )
        progress = message.run.progress
        if mark not in progress.sent:
            progress.record(
                mark, {"taken": send_signal(message.run.invocation, signal, name, id[:16], sent)}, 0
            )
        if as_:
            message.set_variable(as_, progress.sent[mark]["taken"])

    return run
