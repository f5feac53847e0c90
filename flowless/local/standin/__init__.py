"""The local stand-in for AWS, which is moto.

Nothing outside this package imports moto. Speed and a clock that skips need moto's internals, so
its version is pinned, and a new one is tried against `tests/local/test_standin.py` first.
"""
