"""Event logs as integer ticks: the data that every model reads."""
