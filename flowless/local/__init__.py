"""Runs compiled flows on this machine."""
