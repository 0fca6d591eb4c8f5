"""A local control plane for the demo, the tests and the benchmarks."""
