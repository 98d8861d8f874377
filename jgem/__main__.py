"""`python -m jgem` is the `jgem` command."""

from jgem._cli import main

if __name__ == "__main__":
    raise SystemExit(main())
