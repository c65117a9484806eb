"""The parts of the blood-free input estimators. Use them through ``kinetics.input``."""
