"""What the data guards need to know of these blocks."""

from flowless.components.workflow.slots import SLOTS
from flowless.plugin.edits import StoredState


class ThrottleState(StoredState):
    lost = "its count"
    transient_items = (SLOTS,)
