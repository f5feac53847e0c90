"""What compiled expressions call. The modules are small, so that a flow loads only what it uses."""
