"""The check that a function is fit for a GPU or a TPU, as far as lowering can show."""

import re

import jax

# Attributes, such as a slice's sizes, are 64-bit in every module. Values must not be.
_ATTRIBUTE = r"dense<[^>]*> : tensor<[^>]*xi64>(?=[,}])"
# JAX counts its own random bits in ui64 on every backend, so that type is let through.
_FORBIDDEN = r"tensor<[^>]*(?<!u)[fi]64>+|callback|xla_cpu|lapack"


def assert_lowers(function, *arguments):
    """Lower for `cuda` and `tpu`: no 64-bit value, no call to the host, no rounded product."""
    with jax.enable_x64(False):
        export = jax.export.export(jax.jit(function), platforms=["cuda", "tpu"])
        text = export(*arguments).mlir_module()
    text = re.sub(r"^#loc.*", "", text, flags=re.MULTILINE)  # names of files and functions
    assert not re.findall(_FORBIDDEN, re.sub(_ATTRIBUTE, "", text))
    for product in re.findall(r"stablehlo\.(?:dot_general|convolution).*f32.*", text):
        assert re.search("HIGHEST.*HIGHEST", product), product
