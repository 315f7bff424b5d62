"""The checks and benchmarks that need a GPU. See __main__.py."""
