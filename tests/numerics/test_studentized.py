import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import stdtr
from scipy.stats import studentized_range

from fitline.numerics.studentized import range_critical, range_p_value


@pytest.mark.parametrize("count", [3, 12, 300])
def test_agrees_with_scipy(count):
    q, df = np.array([0.0, 1.0, 3.5, 6.0, 9.0]), np.array([4, 1, 2.3, 5e4, 30])
    assert_allclose(range_p_value(q, count, df), studentized_range.sf(q, count, df), atol=1e-8)
    assert_allclose(studentized_range.sf(range_critical(0.95, count, df), count, df), 0.05, atol=1e-8)


def test_the_range_of_two_is_t_far_into_the_tail():
    q, df = (one.ravel() for one in np.meshgrid([2.0, 10, 40], [1.0, 5, 50, 1e4, 1e9]))
    assert_allclose(range_p_value(q, 2, df), 2 * stdtr(df, -q / np.sqrt(2)), 1e-9)
