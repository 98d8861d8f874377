"""Work on many devices and processes, with JAX's own sharding and collectives."""
