"""Motion correction and blood-free quantification of dynamic brain PET."""

__version__ = "0.1.0"
