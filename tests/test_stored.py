"""What users stored with a release still opens, and means the same."""

import pickle
from pathlib import Path

import pytest
from numpy.testing import assert_allclose, assert_array_equal

STORED = Path(__file__).with_name("stored")


@pytest.mark.parametrize("file", sorted(STORED.glob("samplers-*.pickle")), ids=lambda f: f.stem)
def test_fitted_samplers(file):
    """Each file was made by its release: X, y, and samplers with their output and provenance."""
    X, y, fitted = pickle.loads(file.read_bytes())
    assert len(fitted) >= 9
    for sampler, output, provenance in fitted:
        assert_array_equal(sampler.provenance_, provenance)
        again = sampler.fit_resample(X, y)[0]
        if getattr(sampler, "shrinkage", None):  # its noise comes from SciPy
            assert_allclose(again, output, rtol=1e-12)
        else:
            assert_array_equal(again, output)
