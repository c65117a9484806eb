"""The population input model, learnt from the few scans of a study that have an arterial line."""
