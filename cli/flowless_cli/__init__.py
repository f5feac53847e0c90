"""The `flowless` command: arguments in, text out."""
