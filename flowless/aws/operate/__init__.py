"""Reading and mending a deployed service."""
