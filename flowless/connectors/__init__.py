"""The built-in connectors, one to a module that is named after its type."""
