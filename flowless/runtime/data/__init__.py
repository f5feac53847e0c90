"""What the blocks and connectors that reach databases, files and AWS APIs share."""
