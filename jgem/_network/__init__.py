"""The simulator for models that read a topology, marks, durations or covariates."""
