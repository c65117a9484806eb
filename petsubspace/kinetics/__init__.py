"""Tracer kinetics on plain arrays. Time is the last axis, in seconds since injection."""
