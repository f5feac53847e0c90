"""The pages of the reference that are written from the code. `python -m docs.generate` rewrites them."""

from pathlib import Path

from docs.generate import commands, settings
from flowless.compiler.manual import reference
from flowless.compiler.registry import Registry

FOLDER = Path(__file__).parents[1] / "reference"
PAGES = {
    "blocks.md": lambda: reference(Registry()),
    "commands.md": commands.page,
    "settings.md": settings.page,
}
