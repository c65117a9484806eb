"""Figures, and the self-contained pages that show them."""
