"""Writes data into text of a known type, such as HTML or a URL, so that it stays one value."""
