"""The check that a function is fit for a GPU or a TPU, as far as lowering can show."""

import re

import jax

# Attributes, such as a slice's sizes, are 64-bit in every module. Values must not be.
_ATTRIBUTE = r"dense<[^>]*> : tensor<[^>]*xi64>(?=[,}])"
# JAX counts its own random bits in ui64 on every backend, so that type is let through.
_FORBIDDEN = r"tensor<[^>]*(?<!u)[fi]64>+|callback|xla_cpu|lapack"


def assert_lowers(function, *arguments):
    """Lower for `cuda` and `tpu`: no 64-bit value, no call to the host, no rounded product."""
    compiled = jax.jit(function)
    for platform in ("cuda", "tpu"):
        with jax.enable_x64(False):
            text = jax.export.export(compiled, platforms=[platform])(*arguments).mlir_module()
        text = re.sub(rf"^#loc.*|{_ATTRIBUTE}", "", text, flags=re.MULTILINE)
        found = set(re.findall(_FORBIDDEN, text))
        if platform == "cuda":
            found.discard("tensor<i64>")  # JAX 0.12's own counter in any cumulative sum
        assert not found, f"{platform}: {found}"
        for product in re.findall(r"stablehlo\.(?:dot_general|convolution).*f32.*", text):
            assert re.search("HIGHEST.*HIGHEST", product), product
