"""The parts of the scoreboard. `python -m benchmarks.scoreboard --help` lists them."""
