"""A pandas column of tensors is a column of vectors."""

import numpy as np
import pytest

from gpusmote import SMOTE

pytestmark = pytest.mark.needs("torch")

pd = pytest.importorskip("pandas")
torch = pytest.importorskip("torch")

X, y = torch.tensor(np.random.default_rng(0).normal(size=(40, 3))), np.arange(40) < 10


def test_the_cells_come_back_as_tensors():
    out, _ = SMOTE(random_state=0).fit_resample(pd.DataFrame({"v": list(X)}), y)
    assert torch.equal(torch.stack(list(out["v"])), SMOTE(random_state=0).fit_resample(X, y)[0])


@pytest.mark.parametrize("rows", [X.bfloat16(), X.clone().requires_grad_()])
def test_cells_that_numpy_refuses_do_not_pass_for_categories(rows):
    column = pd.Series(np.fromiter(rows, object))
    with pytest.raises(TypeError, match=r"torch.stack\(list\(column\)\)"):
        SMOTE().fit_resample(column, y)
    assert len(SMOTE().fit_resample(torch.stack(list(column)), y)[0]) == 60
