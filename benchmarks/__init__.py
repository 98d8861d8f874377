"""Timings and scores beside other tools. docs/performance.md has the commands and the results."""
