"""One call: exporting its arrays, converting what the library does not take, and queueing the work."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _core, _streams, _types
from ._arrays import NUMPY, Jax, Library, library_of, unreachable
from ._job import Form, Job
from ._messages import warn

# An exported array, its address, whether it is writable, and its form.
Exported = tuple[object, int, bool, Form]


def export(library: Library, array: Any, stream: int | None) -> Exported:
    try:
        exported = library.export(array, stream)
    except (BufferError, RuntimeError) as error:  # for a sparse, sharded or deleted array, or one under vmap
        raise unreachable(array, error) from error
    return exported, *_core.describe(exported)


def filter_array(
    job_for: Callable[..., Job],
    options: tuple[Any, ...],
    library: Library,
    array: Any,
    out: Any,
    nodata: float | None,
    stream: int | None,
) -> Any:
    """`stream` is the library's current one, if it has such a thing. The `owner` of `out` may be another."""
    owner, owners_stream, target = library, stream, None
    _source, address, _, form = export(library, array, stream)
    if out is not None:
        owner = library_of(out)
        owner.refuse_tracing(out, "out")
        owners_stream = stream if owner is library else owner.current_stream(out)
        target = export(owner, out, None if owners_stream is None else stream)
        if not target[2] or isinstance(owner, Jax):
            raise ValueError("out is read-only")
    job = job_for(form, target and target[3], *options)

    if job.converts_input:
        array = library.convert(array, job.reads)
        if form[1] == "uint64" and (array < 0).any():
            raise ValueError(
                "a sample is 2**63 or more, beyond the 64-bit sums; convert the array to float64"
            )
        _source, address, _, form = export(library, array, stream)
    result = out
    if target is None or not job.writes_out or target[1] - address in job.overlaps:
        result = owner.empty(array if out is None else out, job.shape, job.writes)
        target = export(owner, result, stream)
    plan = job.plan_for(form[3], target[3][3], stream)

    if stream is None or (owner is library and owner.has_current_stream):
        _core.run(plan, address, target[1], stream or 0)
    else:
        _streams.order(form[0], owners_stream or 0, stream)
        _core.run(plan, address, target[1], stream)
        _streams.order(form[0], stream, owners_stream or 0)
        if not (library.has_current_stream and owner.has_current_stream):
            _streams.wait(form[0], stream)

    if job.writes != job.dtype:
        result = owner.convert(_types.clamp(result, job.dtype, nodata), job.dtype)
    if out is not None:
        if result is not out:
            (np.asarray(out) if owner is NUMPY else out)[...] = result
        owner.note_write(out)
    if job.notes:
        warn(job.notes)
    return result if out is None else out


def filter_on_stream(
    job_for: Callable[..., Job],
    options: tuple[Any, ...],
    library: Library,
    array: Any,
    out: Any,
    nodata: float | None,
    stream: Any,
) -> Any:
    """Makes the stream current for the call, so that the result and any copies belong to its allocator."""
    current = library.current_stream(array)
    if current is None:
        raise ValueError("stream is for arrays on a GPU")
    device, handle = array.__dlpack_device__()[1], _streams.handle_of(stream)
    _streams.order(device, current, handle)
    try:
        with library.making_current(array, handle):
            return filter_array(job_for, options, library, array, out, nodata, handle)
    finally:
        if handle != current:
            _streams.hold(device, handle, (array, out))
