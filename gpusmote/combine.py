"""The samplers that add rows and then clean them, under imbalanced-learn's module path."""

from gpusmote.samplers.combined import SMOTEENN, SMOTETomek

__all__ = ["SMOTEENN", "SMOTETomek"]
