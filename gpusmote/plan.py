"""Where a ``Provenance`` that was pickled by a release up to 0.2.0 looks for its class."""

from gpusmote.core.plan import Provenance

__all__ = ["Provenance"]
