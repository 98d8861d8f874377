"""`python -m jgem` is the `jgem` command."""

from jgem._cli import program

if __name__ == "__main__":
    raise SystemExit(program())
