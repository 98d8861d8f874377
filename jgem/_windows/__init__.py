"""Counts and durations of look-back windows: the kernel of the continuous-time models."""
