"""Laying (..., sample) traces out in memory. The work on them is quickest where each lies in one piece."""

import numpy as np
import torch
from torch import Tensor


def as_floats(traces: np.ndarray, dtype: torch.dtype) -> Tensor:
    """Return a contiguous copy. Torch makes it, on all cores."""
    native = np.dtype(float) if traces.itemsize > 8 else traces.dtype.newbyteorder("=")
    source = _shared(trace_by_trace(traces.astype(native, copy=False)))
    return torch.empty(source.shape, dtype=dtype).copy_(source)


def trace_by_trace(traces: np.ndarray) -> np.ndarray:
    """Return the same array, with each trace in one piece. The other axes keep their order in memory."""
    if traces.strides[-1] == traces.itemsize:
        return traces
    order = _slowest_first(traces)
    planes = np.ascontiguousarray(traces.transpose(-1, *order))
    turned = _transposed(planes.reshape(len(planes), -1))
    return turned.reshape(*planes.shape[1:], -1).transpose(*np.argsort(order), -1)


def plane_by_plane(traces: np.ndarray) -> np.ndarray:
    """The reverse: the samples of each depth lie together."""
    order = _slowest_first(traces)
    rows = np.ascontiguousarray(traces.transpose(*order, -1))
    turned = _transposed(rows.reshape(-1, rows.shape[-1]))
    return turned.reshape(-1, *rows.shape[:-1]).transpose(*np.argsort(order) + 1, 0)


def _slowest_first(traces: np.ndarray) -> np.ndarray:
    return np.argsort(-np.abs(traces.strides[:-1]), stable=True)


def _transposed(matrix: np.ndarray) -> np.ndarray:
    """Torch turns a matrix over in blocks, several times as fast as it copies between any other layouts."""
    if matrix.itemsize > 8:
        return matrix.T.copy()
    return _shared(matrix.view(f"i{matrix.itemsize}")).T.contiguous().numpy().view(matrix.dtype)


def _shared(array: np.ndarray) -> Tensor:
    suits_torch = array.flags.writeable and array.flags.aligned and min(array.strides) >= 0
    return torch.from_numpy(array if suits_torch else array.copy())
