"""Statistical checks of the theory behind jgem. Run them with `python -m validation`."""
