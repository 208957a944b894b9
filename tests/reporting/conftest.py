from tests.evaluation.conftest import blobs, mixed, pyplot  # noqa: F401
