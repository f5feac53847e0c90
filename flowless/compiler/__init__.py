"""Compiles a service: for each flow a Python module, its graph, and what it needs from AWS."""
