"""The samplers that add rows, under imbalanced-learn's module path."""

from gpusmote.samplers.adasyn import ADASYN
from gpusmote.samplers.borderline import BorderlineSMOTE
from gpusmote.samplers.kmeans import KMeansSMOTE
from gpusmote.samplers.mlsmote import MLSMOTE
from gpusmote.samplers.random_over import RandomOverSampler
from gpusmote.samplers.smote import SMOTE
from gpusmote.samplers.smoten import SMOTEN
from gpusmote.samplers.smotenc import SMOTENC
from gpusmote.samplers.smoter import SMOTER
from gpusmote.samplers.svm import SVMSMOTE

__all__ = [
    "ADASYN",
    "MLSMOTE",
    "SMOTE",
    "SMOTEN",
    "SMOTENC",
    "SMOTER",
    "SVMSMOTE",
    "BorderlineSMOTE",
    "KMeansSMOTE",
    "RandomOverSampler",
]
