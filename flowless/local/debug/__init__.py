"""Mocks, spies and breakpoints. They wrap a local host's blocks, so they cost a deployed function nothing."""
