"""Settings shared by all tests. JAX's own JAX_ENABLE_X64 variable chooses the precision."""

import os

from hypothesis import HealthCheck, settings

os.environ.setdefault("MPLBACKEND", "Agg")

# Compilation makes the first example slow, so deadlines would only measure that.
settings.register_profile(
    "seeded", derandomize=True, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("seeded")
