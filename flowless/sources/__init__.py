"""The built-in sources, one to a module that is named after its type."""
