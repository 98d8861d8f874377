"""Learn from a log of timestamped events which events drive which, and over what time scale."""

import lazy_loader

# The public names are listed in __init__.pyi. Each is imported on first use, so that a program
# pays for pandas, matplotlib or optax only if it needs them.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
