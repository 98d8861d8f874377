"""Every number that a user or a study might want to change in the search."""

from jgem._pytree import pytree


@pytree
class Settings:
    """The search's knobs. The defaults are one rule for all logs; none depends on a unit.

    Attributes:
        controls: Control times for each event. With `m`, case-control sampling keeps
            `m / (m + 1)` of the information.
        window_price: Multiplies a window's price, `max(log(n) / 2, 3) + log(octaves)` nats for a
            label with `n` events. That is the extended BIC (Chen and Chen, 2008).
        parent_price: Multiplies the further price of a parent, `log(labels)` nats.
        context_price: The nats that one resolution of a context table must gain.
        detail: One more window on a known parent must also gain this share of all that the
            label has gained, which stops the search from chasing a large log's every ripple.
        rounds: The most steps for one label.
        activity: Overall activity, a window on events of any label, enters only if it gains this
            many times what the best single parent does. Otherwise it would stand in for a few.
        order: The nats an event that the latest event's label and age must promise, for a label to
            get tables on the order of events.
        order_price: The nats that one resolution of such a table must gain. It claims nothing
            about the graph, so it need only improve prediction.
        slack: The standard errors by which the test for an onset may fall short when it is given
            the other parents too, for a model of them is never exact.
        additive: Whether a log-linear label's excitations may add instead of multiply.
    """

    controls: float = 3.0
    window_price: float = 1.0
    parent_price: float = 1.0
    context_price: float = 6.0
    detail: float = 0.001
    rounds: int = 24
    activity: float = 2.0
    order: float = 0.02
    order_price: float = 0.5
    slack: float = 1.0
    additive: bool = True
