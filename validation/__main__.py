"""In a checkout, `python -m validation` is `jgem validate`."""

import sys

from jgem._cli import main

if __name__ == "__main__":
    sys.exit(main(["validate", *sys.argv[1:]], owns_process=True))
