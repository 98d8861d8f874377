"""Sizes past which jgem refuses before it allocates. docs/data.md lists them."""

MAX_LABELS = 2_000
MAX_EVENTS = 200_000_000
MAX_STATES = 2**16  # in one label's rate table
MAX_CELLS = 2_000_000_000  # bins x nodes in a count matrix
