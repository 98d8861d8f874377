"""The verbs that count edges do not count links among them."""

import jgem
from jgem import tgem
from jgem._verbs.compare import Comparison
from tests.show.models import mixed

EVENTS = jgem.from_arrays(range(1, 65), [*"ABCD"] * 16, start=0)
FIT = tgem.Fit(mixed(), 0.0, 0)


def test_stability_counts_only_edges():
    assert jgem.stability(EVENTS, lambda _: FIT, resamples=2).shares == {("A", "B"): 1}


def test_a_comparison_counts_links_apart():
    fields = FIT, jgem.score(FIT, EVENTS), 1.0
    table = Comparison(*({"constant": field} for field in fields), {}).table()
    row = dict(zip(table.header, table.rows[0], strict=True))
    assert (row["edges"], row["links"]) == (1, 1)
