"""A Dask frame gets the roles that the same table gets in memory."""

import pytest

from gpusmote import SMOTE, SMOTENC
from tests.schema.test_roles import Y, by_hand, customers

dd = pytest.importorskip("dask.dataframe")


def test_ids_are_copied_and_codes_are_categories():
    with pytest.warns(UserWarning, match="'customer_id', 'session_uuid'.*'zip'") as caught:
        made, _ = SMOTE(random_state=0).fit_resample(dd.from_pandas(customers().to_pandas(), 3), Y)
        assert made.compute().to_dict("list") == by_hand()
    assert len(caught) == 1


@pytest.mark.filterwarnings("ignore:Taken as")
def test_a_code_is_voted_on():
    X, sampler = customers().to_pandas(), SMOTENC("auto", random_state=0)
    made, _ = sampler.fit_resample(dd.from_pandas(X, 3), Y)
    assert sampler.categorical_features_.tolist() == [2, 7]
    assert made.compute().to_dict("list") == sampler.fit_resample(X, Y)[0].to_dict("list")
