"""The engine and what it needs while a flow runs. This code ships to Lambda."""
