"""The exceptions that jgem raises on purpose."""


class InputError(ValueError):
    """The data or an option cannot be used. The message names the cause."""


class FitError(RuntimeError):
    """A fit or a simulation could not be completed. The message names the remedy."""
