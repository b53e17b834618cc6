from math import comb

import pytest
from hypothesis import given
from hypothesis import strategies as st

from outlay.stats.repeats import failure_rate_bound, pass_at_k, pass_hat_k
from outlay.stats.student import t_quantile


@pytest.mark.parametrize(
    ("p", "df", "tabled"),
    [(0.9, 1, 3.078), (0.9, 2, 1.886), (0.9, 5, 1.476), (0.975, 15, 2.131), (0.025, 30, -2.042), (0.975, 10**6, 1.960)],
)
def test_t_quantiles_match_the_tables(p, df, tabled):
    assert t_quantile(p, df) == pytest.approx(tabled, abs=0.0005)


@given(st.lists(st.integers(0, 6), min_size=1))
def test_pass_hat_k_and_pass_at_k_are_the_combinatorial_means(passes):
    for k in range(1, 7):
        mean = sum(comb(passed, k) for passed in passes) / comb(6, k) / len(passes)
        none = sum(comb(6 - passed, k) for passed in passes) / comb(6, k) / len(passes)
        assert pass_hat_k(passes, 6)[k - 1] == pytest.approx(mean)
        assert pass_at_k(passes, 6)[k - 1] == pytest.approx(1 - none)


def test_five_clean_runs_leave_a_failure_rate_of_45_percent_plausible():
    assert failure_rate_bound(5) == pytest.approx(0.4507, abs=0.0001)
