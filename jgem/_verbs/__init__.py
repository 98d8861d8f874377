"""What can be done with any model, written once against `jgem.Model`."""
