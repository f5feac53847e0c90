"""Reads flow files into a service: YAML with positions, env, and the models of its entries."""
