"""Simulated curves and images with known truth, for the demo, tests and benchmarks."""
