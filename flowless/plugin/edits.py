"""What a definition's `state` is written on. It is for commands only, and no bundle can import it."""

from flowless.aws.stack.metadata import Template, description_of
from flowless.compiler.edits.outline import BlockOutline, FlowOutline, Outline, fingerprint
from flowless.compiler.edits.risks import WAIT, Risk
from flowless.compiler.edits.state import StoredState
from flowless.language.problems import UserError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from flowless.compiler.edits.stores import Stores as Stores

__all__ = [
    "WAIT",
    "BlockOutline",
    "FlowOutline",
    "Outline",
    "Risk",
    "StoredState",
    "Template",
    "UserError",
    "description_of",
    "fingerprint",
]
