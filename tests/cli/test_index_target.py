"""A column that was a frame's index may be a target."""

import numpy as np
import pytest

from gpusmote.cli import main

pd = pytest.importorskip("pandas")
pytest.importorskip("pyarrow")


def test_it_is_one_of_the_labels(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.random((200, 3)) < [0.1, 0.6, 0.5], columns=list("uvw")).astype(int)
    frame["x"] = rng.normal(size=200)
    source, output, made = str(tmp_path / "in.parquet"), str(tmp_path / "out.parquet"), []
    for stored in (frame, frame.set_index("u")):
        stored.to_parquet(source)
        options = ["--target=u,v,w", "--method=mlsmote", "--seed=0", "--overwrite"]
        assert main(["resample", source, output, *options]) == 0
        made.append(pd.read_parquet(output).reset_index()[list("uvwx")])
    assert made[0].equals(made[1])
