"""The project's benchmark. Run ``python -m benchmarks --help`` in the checkout."""
