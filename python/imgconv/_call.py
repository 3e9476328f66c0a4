"""One call: exporting its arrays, converting what the library does not take, and queueing the work."""

from contextlib import nullcontext
from typing import Any

import numpy as np

from . import _core, _streams, _types
from ._arrays import NUMPY, Jax, Library, library_of, unreachable
from ._job import Chain, Form, Job
from ._messages import warn
from ._sigmas import Sigmas

# An array's address, whether it is writable, its form, and the export that keeps the address valid.
Exported = tuple[int, bool, Form, object]


def export(library: Library, array: Any, stream: int | None) -> Exported:
    if isinstance(array, np.ndarray) and array.dtype.kind == "V" and array.dtype.name == "bfloat16":
        # NumPy cannot export this type of ml_dtypes.
        address, is_writable, form, exported = export(library, array.view(np.uint16), stream)
        return address, is_writable, (form[0], "bfloat16", *form[2:]), exported
    try:
        return _core.describe(library.export(array, stream))
    except (BufferError, RuntimeError) as error:  # for a sparse, sharded or deleted array, or one under vmap
        raise unreachable(array, error) from error


def filter_array(
    chain: Chain,
    options: tuple[Any, ...],
    library: Library,
    array: Any,
    out: Any,
    current: int | None,
    stream: int | None,
    sigmas: Sigmas | None,
) -> Any:
    """The work goes to `stream`, usually the library's `current` one. `owner` is the library of `out`."""
    source, target, owner = export(library, array, stream), None, library
    if out is not None:
        owner = library_of(out)
        owner.refuse_tracing(out, "out")
        is_on_gpu = owner is library or owner.current_stream(out) is not None
        target = export(owner, out, stream if is_on_gpu else None)
        if not target[1] or type(owner) is Jax:
            raise ValueError("out is read-only")
    job = chain.job_for(source[2], target and target[2], options)
    if target and (not job.call.writes_out or target[0] - source[0] in job.call.overlaps):
        target = None

    is_elsewhere = stream is not None and stream != current
    if is_elsewhere:
        _streams.follow(job.call.device, current or 0, stream or 0)
    try:
        if target and not job.call.converts_input:
            run(job, library, source, owner, out, target, stream, sigmas)
        else:  # what is allocated must belong to the stream that uses it
            with library.making_current(array, stream or 0) if is_elsewhere else nullcontext():
                result = run_with_copies(job, library, array, source, owner, out, target, stream, sigmas)
    finally:
        if is_elsewhere:
            _streams.hold(job.call.device, stream or 0, (array, out))
    if out is not None:
        owner.note_write(out)
    if job.notes:
        warn(job.notes)
    return result if out is None else out


def run_with_copies(
    job: Job,
    library: Library,
    array: Any,
    source: Exported,
    owner: Library,
    out: Any,
    target: Exported | None,
    stream: int | None,
    sigmas: Sigmas | None,
) -> Any:
    """Without a `target`, the result goes into a new array, and from there into any `out`."""
    if job.call.converts_input:
        array = library.convert(array, job.call.reads)
        if source[2][1] == "uint64" and (array < 0).any():
            raise ValueError(
                "a sample is 2**63 or more, beyond the 64-bit sums; convert the array to float64"
            )
        source = export(library, array, stream)
    result = out if target else owner.empty(array if out is None else out, job.shape, job.call.writes)
    run(job, library, source, owner, result, target or export(owner, result, stream), stream, sigmas)
    if job.call.writes != job.call.dtype:
        result = owner.convert(_types.clamp(result, job.call.dtype, job.call.nodata), job.call.dtype)
    if out is not None and result is not out:
        try:
            (np.asarray(out) if owner is NUMPY else out)[...] = result
        except RuntimeError as error:  # for an expanded tensor, or one from inference mode
            raise unreachable(out, error) from error
    return result


def run_adjoint(job: Job, library: Library, gradient: Any, sigmas: Sigmas | None) -> Any:
    """Turns the gradient of a job's result, a tensor, into that of its image."""
    stream = library.current_stream(gradient)
    result = library.empty(gradient, job.call.shape, job.call.reads)
    queue(job, export(library, gradient, stream), export(library, result, stream), stream, sigmas, True)
    return result


def queue(
    job: Job, source: Exported, target: Exported, stream: int | None, sigmas: Sigmas | None, is_adjoint: bool
) -> None:
    """Runs the job's plan, once for each place along the outer axes."""
    plan, call = job.plan_for(source[2][3], target[2][3], stream, is_adjoint), job.call
    if sigmas is None:
        for start, out_start in (
            job.offsets(source[2][3], target[2][3], is_adjoint) if call.outer else ((0, 0),)
        ):
            _core.run(plan, source[0] + start, target[0] + out_start, stream or 0)
    elif len(sigmas) != call.batch:
        raise ValueError(f"sigma has {len(sigmas)} values, but the batch has {call.batch} images")
    elif not call.outer:
        _core.run(plan, source[0], target[0], stream or 0, sigmas)
    else:
        # A volume's runs, one for each channel, share its sigma. The least goes first: it may be refused.
        offsets = list(job.offsets(source[2][3], target[2][3], is_adjoint))
        for_runs = sigmas.repeat(len(offsets) // max(call.batch, 1))
        for i in for_runs.argsort():
            _core.run(
                plan, source[0] + offsets[i][0], target[0] + offsets[i][1], stream or 0, for_runs[i, None]
            )


def run(
    job: Job,
    library: Library,
    source: Exported,
    owner: Library,
    result: Any,
    target: Exported,
    stream: int | None,
    sigmas: Sigmas | None,
) -> None:
    if stream is None or (owner is library and owner.has_current_stream):
        queue(job, source, target, stream, sigmas, False)
        return
    owners_stream = (owner.current_stream(result) or 0) if owner.has_current_stream else stream
    _streams.follow(job.call.device, owners_stream, stream)
    queue(job, source, target, stream, sigmas, False)
    _core.order(job.call.device, stream, owners_stream)
    if not (library.has_current_stream and owner.has_current_stream):
        _streams.wait(job.call.device, stream)
