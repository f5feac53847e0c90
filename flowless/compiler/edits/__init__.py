"""What an edit to a running service does to its blocks' identities, and to the messages that wait at them."""
