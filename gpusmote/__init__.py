"""SMOTE and its family on the GPU, with the same bits on a CPU.

Names load on first use, so that importing the package is instant and starts no CUDA.
"""

import importlib
from typing import TYPE_CHECKING, Any

__version__ = "0.5.0"

_HOMES = {
    "ADASYN": "samplers.adasyn",
    "AllKNN": "samplers.all_knn",
    "BorderlineSMOTE": "samplers.borderline",
    "ClusterCentroids": "samplers.cluster_centroids",
    "CondensedNearestNeighbour": "samplers.cnn",
    "EditedNearestNeighbours": "samplers.enn",
    "FunctionSampler": "samplers.function",
    "InstanceHardnessThreshold": "samplers.instance_hardness",
    "KMeansSMOTE": "samplers.kmeans",
    "MLSMOTE": "samplers.mlsmote",
    "NearMiss": "samplers.near_miss",
    "NeighbourhoodCleaningRule": "samplers.ncr",
    "OneSidedSelection": "samplers.oss",
    "Pipeline": "pipeline",
    "Provenance": "core.plan",
    "RandomOverSampler": "samplers.random_over",
    "RandomUnderSampler": "samplers.random_under",
    "RepeatedEditedNearestNeighbours": "samplers.repeated_enn",
    "ResampledClassifier": "evaluation.classifier",
    "SMOTE": "samplers.smote",
    "SMOTEENN": "samplers.combined",
    "SMOTEN": "samplers.smoten",
    "SMOTENC": "samplers.smotenc",
    "SMOTER": "samplers.smoter",
    "SMOTETomek": "samplers.combined",
    "SVMSMOTE": "samplers.svm",
    "TomekLinks": "samplers.tomek",
    "compare": "evaluation.compare.comparison",
    "make_pipeline": "pipeline",
    "report": "reporting",
}
__all__ = list(_HOMES)
# As with imbalanced-learn, importing the package is enough to reach these.
_MODULES = ("combine", "over_sampling", "pipeline", "under_sampling")

if TYPE_CHECKING:
    from gpusmote.core.plan import Provenance as Provenance
    from gpusmote.evaluation.classifier import ResampledClassifier as ResampledClassifier
    from gpusmote.evaluation.compare.comparison import compare as compare
    from gpusmote.pipeline import Pipeline as Pipeline
    from gpusmote.pipeline import make_pipeline as make_pipeline
    from gpusmote.reporting import report as report
    from gpusmote.samplers.adasyn import ADASYN as ADASYN
    from gpusmote.samplers.all_knn import AllKNN as AllKNN
    from gpusmote.samplers.borderline import BorderlineSMOTE as BorderlineSMOTE
    from gpusmote.samplers.cluster_centroids import ClusterCentroids as ClusterCentroids
    from gpusmote.samplers.cnn import CondensedNearestNeighbour as CondensedNearestNeighbour
    from gpusmote.samplers.combined import SMOTEENN as SMOTEENN
    from gpusmote.samplers.combined import SMOTETomek as SMOTETomek
    from gpusmote.samplers.enn import EditedNearestNeighbours as EditedNearestNeighbours
    from gpusmote.samplers.function import FunctionSampler as FunctionSampler
    from gpusmote.samplers.instance_hardness import (
        InstanceHardnessThreshold as InstanceHardnessThreshold,
    )
    from gpusmote.samplers.kmeans import KMeansSMOTE as KMeansSMOTE
    from gpusmote.samplers.mlsmote import MLSMOTE as MLSMOTE
    from gpusmote.samplers.ncr import NeighbourhoodCleaningRule as NeighbourhoodCleaningRule
    from gpusmote.samplers.near_miss import NearMiss as NearMiss
    from gpusmote.samplers.oss import OneSidedSelection as OneSidedSelection
    from gpusmote.samplers.random_over import RandomOverSampler as RandomOverSampler
    from gpusmote.samplers.random_under import RandomUnderSampler as RandomUnderSampler
    from gpusmote.samplers.repeated_enn import (
        RepeatedEditedNearestNeighbours as RepeatedEditedNearestNeighbours,
    )
    from gpusmote.samplers.smote import SMOTE as SMOTE
    from gpusmote.samplers.smoten import SMOTEN as SMOTEN
    from gpusmote.samplers.smotenc import SMOTENC as SMOTENC
    from gpusmote.samplers.smoter import SMOTER as SMOTER
    from gpusmote.samplers.svm import SVMSMOTE as SVMSMOTE
    from gpusmote.samplers.tomek import TomekLinks as TomekLinks


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return importlib.import_module(f"gpusmote.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module 'gpusmote' has no attribute {name!r}")
    value = globals()[name] = getattr(importlib.import_module(f"gpusmote.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES, *_MODULES})
