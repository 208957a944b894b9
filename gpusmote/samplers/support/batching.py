"""The ``batches`` method, which over-samplers and ``RandomUnderSampler`` share."""

from __future__ import annotations

from typing import Any

from gpusmote.containers.arrays.compiling import never_traced
from gpusmote.samplers.params import check_params
from gpusmote.training.batches import Batches
from gpusmote.training.resampled import Given


class Batching:
    """A sampler that can give other rows in each epoch."""

    random_state: Any

    @never_traced
    def batches(
        self,
        X: Any,
        y: Any,
        batch_size: int,
        shuffle: bool = True,
        drop_last: bool = False,
        rank: int | None = None,
        world_size: int | None = None,
        *,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> Batches:
        """Serve balanced batches that differ in each epoch, and are never stored.

        An over-sampler finds neighbours once, and then draws new rows for each epoch.
        ``RandomUnderSampler`` goes through all of a class before any of its rows returns.

        Parameters
        ----------
        X, y
            As for :meth:`fit_resample`. They are read for each batch, and are not copied.
        batch_size : int
            The rows of one batch on one rank.
        shuffle : bool, default=True
            Unshuffled, epoch 0 is the output of :meth:`fit_resample`.
        drop_last : bool, default=False
            Leaves out a last step that would be short.
        rank, world_size : int or None, default=None
            This process's share of each epoch. They default to ``torch.distributed``'s, which may
            start at any time before a pass. Every rank must then make this call and that pass.
        sample_weight : array, tensor, series, list or None, default=None
            A weight for each row of X. A new row has its seed row's.
        groups : array, tensor, series, list or None, default=None
            As for :meth:`fit_resample`.

        Returns
        -------
        Batches
            A sized iterable of ``(X_batch, y_batch)``, in the containers that came in. With
            ``sample_weight``, each batch has its weights as a third item.

        Examples
        --------
        >>> from sklearn.datasets import make_classification
        >>> from gpusmote import SMOTE
        >>> X, y = make_classification(200, weights=[0.9, 0.1], flip_y=0, random_state=0)
        >>> [len(rows) for rows, labels in SMOTE(random_state=0).batches(X, y, 128)]
        [128, 128, 104]
        """
        check_params(self)
        given = Given(X, y, sample_weight, groups)
        return Batches(self, given, batch_size, shuffle, drop_last, rank, world_size)
