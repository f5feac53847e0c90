"""What the data guards need to know of the file source."""

from flowless.components.files.version1 import PLACES
from flowless.plugin.edits import StoredState


class FileState(StoredState):
    uses_own_queue = True
    transient_items = (PLACES,)
