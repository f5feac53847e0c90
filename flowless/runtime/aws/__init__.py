"""Every call that a running flow makes to AWS starts here."""
