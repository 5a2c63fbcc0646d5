import numpy as np
import pytest

from fitline.formula.block import Block, CodedColumns
from fitline.moments import narrow


@pytest.mark.parametrize(("columns", "rows"), [(1, 2048), (4, 2079), (11, 5001), (40, 99)])
def test_the_kernels_give_numpys_products(columns, rows, monkeypatch):
    monkeypatch.setattr(narrow, "worth_compiling", lambda *_: True)
    random = np.random.default_rng(0)
    x, weights = random.random((columns, rows)), random.random(rows)
    np.testing.assert_allclose(narrow.gram(x, weights), np.einsum("ik,jk,k->ij", x, x, weights), rtol=1e-12)


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("order", ["C", "F"])
def test_combinations_of_a_block_with_gaps_and_factors(compiled, order, monkeypatch):
    monkeypatch.setattr(narrow, "worth_compiling", lambda *_: compiled)
    random = np.random.default_rng(0)
    x, codes = np.array(random.random((10, 5003)), order=order), random.integers(3, size=5003)
    cells = [CodedColumns(12, 3, codes), CodedColumns(15, 3, codes, x[0])]
    block = Block([x, codes[None]], 5003, np.flatnonzero(x[1] < 0.9), cells)
    shift, matrix = np.append(0, random.random(11)), random.random((5, 18))
    expected = matrix @ block.expanded(shift, 18)[0]
    np.testing.assert_allclose(narrow.combined(block, shift, matrix), expected, atol=1e-13)
