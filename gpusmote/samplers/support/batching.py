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
        :class:`RandomUnderSampler` goes through all of a class, in one random order, before any of
        its rows returns. With ``replacement=True`` it draws each epoch anew.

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

        Notes
        -----
        Each pass is a new epoch. One look at the first batch, as with ``next(iter(batches))``, does
        not use up its epoch, but a second look straight after it does. ``epoch``, ``set_epoch``,
        ``state_dict``, ``load_state_dict`` and ``provenance`` are described under
        :class:`~gpusmote.training.batches.Batches`.

        Together the ranks serve the same epoch at any world size. Unless ``drop_last`` is set, up
        to ``world_size - 1`` rows are served twice to even out the last step. A ``random_state``
        that is not an int is taken from rank 0. The ranks compare their plans, and raise an error
        if they differ. To skip that check, pass an int ``random_state`` together with ``rank`` or
        ``world_size``. Under NCCL, choose each rank's GPU first, with ``torch.cuda.set_device``.

        Arrays and tensors are made many batches at a time, as one block of new memory, and each
        batch is a view of its block:

        - You may keep a batch or change it in place. A batch that you keep holds its whole block in
          memory, so copy the few that you keep for long.
        - Saving a GPU batch stores its whole block, so call ``clone()`` first.
        - A change to the values of X or y during a pass shows from the next block on.
        - A batch is ready on the CUDA stream that was current when you asked for it. A change of
          stream starts a new block, so one stream is fastest.
        - pandas frames, Hugging Face datasets, Arrow tables with long texts, and tensors that
          require grad are made one batch at a time.

        Beyond X, a pass holds the neighbour lists, two blocks, and up to 16 bytes a row for its
        order. A block takes at most 4 MiB on the CPU and 128 MiB on a GPU, unless one batch is
        larger.

        X may be a memmap far larger than RAM. During the search, memory must hold the rows that the
        method measures, and the category columns of all rows. An array is copied once if it is in a
        foreign byte order, or if its trailing axes cannot be viewed as one, as with cropped images.
        So is a table's column that is in chunks, unless it holds vectors or is an Arrow column of
        over 256 MiB.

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
