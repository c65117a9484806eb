"""Cohort tables and statistics, from the participant derivatives."""
