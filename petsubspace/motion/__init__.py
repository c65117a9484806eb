"""Rigid motion estimation and resampling, on plain arrays and affines."""
