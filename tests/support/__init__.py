"""Stand-ins for AWS and other helpers, shared by the tests and the benchmarks. See tests/README.md."""
