"""Nipype workflows, and the running of each level."""
