"""The API on which blocks, sources and connectors are written, the built-in ones included."""

from flowless.runtime.definitions import (
    BinaryExpr,
    Condition,
    Connector,
    ContentExpr,
    Duration,
    Expr,
    ListExpr,
    Place,
    Setting,
    Settings,
    TextExpr,
    block,
    connector,
    source,
)
from flowless.runtime.engine import DROP, NOTHING, SKIP, STOP, Chain, Halt, Loop, Step, expose
from flowless.runtime.errors import INTERMITTENT, LOGICAL, FlowError
from flowless.runtime.host import Host
from flowless.runtime.message import Message
from flowless.runtime.run import Invocation, Run, Trigger

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.compiler.site import Site
else:
    Site = object

__all__ = [
    "DROP",
    "INTERMITTENT",
    "LOGICAL",
    "NOTHING",
    "SKIP",
    "STOP",
    "BinaryExpr",
    "Chain",
    "Condition",
    "Connector",
    "ContentExpr",
    "Duration",
    "Expr",
    "FlowError",
    "Halt",
    "Host",
    "Invocation",
    "ListExpr",
    "Loop",
    "Message",
    "Place",
    "Run",
    "Setting",
    "Settings",
    "Site",
    "Step",
    "TextExpr",
    "Trigger",
    "block",
    "connector",
    "expose",
    "source",
]
