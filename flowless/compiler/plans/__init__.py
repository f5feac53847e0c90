"""Build-time checks of the blocks whose plans are too large to ship with them."""
