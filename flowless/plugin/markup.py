"""Text that an expression builds, with its data escaped for the place where it stands."""

from flowless.runtime.markup.building import Interpolated, pieces_of
from flowless.runtime.markup.languages import FORM, JSON, language_of
from flowless.runtime.markup.url import write_target

__all__ = ["FORM", "JSON", "Interpolated", "language_of", "pieces_of", "write_target"]
