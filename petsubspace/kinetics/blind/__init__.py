"""The parts of the blood-free input estimators. ``kinetics.input`` is the way in."""
