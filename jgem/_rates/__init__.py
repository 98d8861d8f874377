"""Rates that are a function of windows' counts, times a context: what both event models share."""
