"""`flowless dev`: the services on a loopback port, reloaded on save, with the inspector."""
