"""The built-in blocks, one to a module that is named after its type."""
