"""What the AI blocks and the model connectors share."""
