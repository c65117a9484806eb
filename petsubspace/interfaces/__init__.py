"""Nipype interfaces. Each loads, calls the numerical layers and saves."""
