"""How likely a model finds some events, and the rates that it gives them."""

from jaxtyping import Float

from jgem._events.events import Events
from jgem._host import traceable
from jgem._model import Fit, Model
from jgem._pytree import Array
from jgem._verbs.inputs import as_model, matched


@traceable
def log_likelihood(model: Model | Fit, events: Events) -> Float[Array, ""]:
    """The log-likelihood in nats: the sum of log rates at events, less the integral of all rates.

    It works under `jit` and `vmap`, and is differentiable in the model's parameters.
    """
    model = as_model(model)
    return model.log_likelihoods(matched(model, events)).sum()
