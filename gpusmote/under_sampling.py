"""The samplers that remove rows, under imbalanced-learn's module path."""

from gpusmote.samplers.all_knn import AllKNN
from gpusmote.samplers.cluster_centroids import ClusterCentroids
from gpusmote.samplers.cnn import CondensedNearestNeighbour
from gpusmote.samplers.enn import EditedNearestNeighbours
from gpusmote.samplers.instance_hardness import InstanceHardnessThreshold
from gpusmote.samplers.ncr import NeighbourhoodCleaningRule
from gpusmote.samplers.near_miss import NearMiss
from gpusmote.samplers.oss import OneSidedSelection
from gpusmote.samplers.random_under import RandomUnderSampler
from gpusmote.samplers.repeated_enn import RepeatedEditedNearestNeighbours
from gpusmote.samplers.tomek import TomekLinks

__all__ = [
    "AllKNN",
    "ClusterCentroids",
    "CondensedNearestNeighbour",
    "EditedNearestNeighbours",
    "InstanceHardnessThreshold",
    "NearMiss",
    "NeighbourhoodCleaningRule",
    "OneSidedSelection",
    "RandomUnderSampler",
    "RepeatedEditedNearestNeighbours",
    "TomekLinks",
]
