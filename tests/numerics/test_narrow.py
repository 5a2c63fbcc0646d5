import numpy as np
import pytest

from fitline.moments import narrow


@pytest.mark.parametrize(("columns", "rows"), [(1, 2048), (4, 2079), (11, 5001)])
def test_the_kernels_give_numpys_products(columns, rows, monkeypatch):
    monkeypatch.setattr(narrow, "worth_compiling", lambda *_: True)
    random = np.random.default_rng(0)
    x, weights, matrix = random.random((columns, rows)), random.random(rows), random.random((3, columns))
    np.testing.assert_allclose(narrow.gram(x, weights), np.einsum("ik,jk,k->ij", x, x, weights), rtol=1e-12)
    product, squares = narrow.turned(matrix, x)
    np.testing.assert_allclose(product, matrix @ x, rtol=1e-13)
    np.testing.assert_allclose(squares, ((matrix @ x) ** 2).sum(axis=0), rtol=1e-13)
