"""Running a filter of `imgconv.ndimage`: slab by slab, term by term, and part by part for complex numbers."""

import math
from typing import Any

import numpy as np

from ._ndimage_arrays import Arrays, along, resized, type_name
from ._ndimage_kernels import COPY, Term
from ._ndimage_passes import call, sums
from ._ndimage_plans import WIDE_INTEGERS, Plan, plan_for


def fill(
    arrays: Arrays, array: Any, terms: tuple[Term, ...], out: Any, cval: float, is_magnitude: bool = False
) -> None:
    """Writes the sum of the terms, or the root of the sum of their squares. `out` is apart from `array`."""
    given, wanted = type_name(array.dtype), type_name(out.dtype)
    if not all(terms):
        if len(terms) == 1 and not is_magnitude and given == wanted:
            out[...] = array
            return
        terms = tuple([term or (COPY,) for term in terms])
    plan = plan_for(terms, is_magnitude, array.shape, given, wanted, bool(cval), arrays.is_on_host(array))
    term = plan.terms[0]
    is_one_slab = plan.thickness == array.shape[plan.axis]
    is_one_pass = len(terms) == len(term) == 1 and (plan.reads, plan.writes) == (given, wanted)
    if is_one_slab and is_one_pass and arrays.is_contiguous(out):
        call(arrays, array, term[0], wanted, plan.divisor, out)
        if plan.divides_each:
            divide(arrays, out, term[0].divisor)
        return

    with np.errstate(all="ignore"):  # SciPy's sums meet infinities without a warning.
        for start in range(0, array.shape[plan.axis], plan.thickness):
            target = out if is_one_slab else out[along(plan.axis, slice(start, start + plan.thickness))]
            total = None
            for term in plan.terms:
                values = run_term(arrays, array, plan, term, start, target if total is None else None, cval)
                if is_magnitude:
                    values *= values
                if total is None:
                    total = values
                else:
                    total += values
            if is_magnitude:
                arrays.module.sqrt(total, out=total)
            if total is not target:
                store(arrays, total, 1 if plan.writes else plan.divisor, target)


def run_term(arrays: Arrays, array: Any, plan: Plan, term: Term, start: int, target: Any, cval: float) -> Any:
    """Returns the term's sums for the slab from `start` on: in `target` if it suits, or in a new array."""
    axis, count = plan.axis, min(plan.thickness, array.shape[plan.axis] - start)
    if target is not None and (plan.writes != type_name(target.dtype) or not arrays.is_contiguous(target)):
        target = None
    values, before = array, 0
    if count < array.shape[axis]:
        values, before = slab_with_overlap(arrays, array, term, axis, start, start + count)
    if plan.reads != type_name(array.dtype):
        values = arrays.convert(values, plan.reads)
    for kernel in term:
        has_overlap = axis in kernel.axes and values.shape[axis] > count
        if kernel is term[-1] and plan.writes:
            values = call(arrays, values, kernel, plan.writes, plan.divisor, None if has_overlap else target)
        else:
            values = sums(arrays, values, kernel, plan.carries, cval)
        if has_overlap:
            values = values[along(axis, slice(before, before + count))]
        if plan.divides_each:
            divide(arrays, values, kernel.divisor)
        else:
            cval *= kernel.divisor  # since the sums have yet to be divided
    return values


def slab_with_overlap(
    arrays: Arrays, array: Any, term: Term, axis: int, start: int, stop: int
) -> tuple[Any, int]:
    """Returns the samples that a slab's sums depend on, and how many of them lie before the slab."""
    kernel, length = next((kernel for kernel in term if axis in kernel.axes), COPY), array.shape[axis]
    before, after = kernel.reach(axis)
    if kernel.border != "wrap":
        # A border mirrors as many samples as the kernel reaches beyond it, however thin the slab is.
        reach = max(before, after)
        first = max(start - reach, 0)
        return array[along(axis, slice(first, stop + reach))], start - first
    first, last = start - before, stop + after
    if first >= 0 and last <= length:
        return array[along(axis, slice(first, last))], before
    window = arrays.empty(array, resized(array.shape, axis, last - first), type_name(array.dtype))
    for shift in -length, 0, length:
        low, high = max(first, shift), min(last, shift + length)
        if low < high:
            source = array[along(axis, slice(low - shift, high - shift))]
            window[along(axis, slice(low - first, high - first))] = source
    return window, before


def divide(arrays: Arrays, values: Any, divisor: int) -> None:
    """PyTorch on a GPU would multiply by the reciprocal of a plain number, which is inexact."""
    if divisor != 1:
        by = arrays.empty(values, (1,), "float64")
        by[...] = divisor
        values /= by


def store(arrays: Arrays, values: Any, divisor: int, out: Any) -> None:
    """Divides the values, which it may overwrite, and rounds and clamps them for an integer `out`."""
    given, wanted = type_name(values.dtype), type_name(out.dtype)
    if wanted in WIDE_INTEGERS and given != "float64":
        values, given = arrays.convert(values, "float64"), "float64"
    if "float" in given:
        divide(arrays, values, divisor)
        divisor = 1
    writes = "uint8" if wanted == "bool" else wanted
    if divisor == 1 and (given == writes or "float" in wanted):
        out[...] = values
    elif wanted in WIDE_INTEGERS:
        out[...] = rounded(arrays, values, wanted)
    elif writes == wanted and arrays.is_contiguous(out):
        call(arrays, values, COPY, writes, divisor, out)
    else:
        out[...] = call(arrays, values, COPY, writes, divisor)


def rounded(arrays: Arrays, values: Any, dtype: str) -> Any:
    """Rounds and clamps float64 as the library does, for one of the wide integer types."""
    module, limits = arrays.module, np.iinfo(dtype)
    # Most values fit int32, which the library writes far faster. A GPU would have to finish before the test.
    if arrays.is_on_host(values) and max(limits.min, -(2**30)) <= values.min() and values.max() <= 2**30:
        return call(arrays, values, COPY, "int32")
    # The largest 64-bit integer is no float64. Values beyond it are cut lower at first, and then set.
    highest = float(limits.max) if limits.bits == 32 else math.nextafter(limits.max, 0)
    clamped = module.nan_to_num(values).clip(float(limits.min), highest)
    whole = module.floor(clamped)
    whole += clamped - whole >= 0.5
    result = arrays.convert(whole, dtype)
    if limits.bits == 64:
        result.view(module.int64)[values > highest] = limits.max if limits.min else -1
    return result


def fill_complex(
    arrays: Arrays, array: Any, terms: tuple[Term, ...], out: Any, cval: complex, is_magnitude: bool = False
) -> None:
    """For complex samples and real weights."""
    if not is_magnitude:
        fill(arrays, array.real, terms, out.real, cval.real)
        fill(arrays, array.imag, terms, out.imag, cval.imag)
        return
    total = 0
    for term in terms:
        values = arrays.empty(array, array.shape, "complex128")
        fill_complex(arrays, array, (term,), values, cval)
        total = total + values * values
    out[...] = arrays.module.sqrt(total)


def fill_by_complex_weights(
    arrays: Arrays, array: Any, real: Term, imaginary: Term, out: Any, cval: complex
) -> None:
    if "complex" not in type_name(array.dtype):
        fill(arrays, array, (real,), out.real, cval.real)
        fill(arrays, array, (imaginary,), out.imag, cval.real)
        return
    by_real, by_imaginary = (arrays.empty(array, array.shape, "complex128") for _ in range(2))
    fill_complex(arrays, array, (real,), by_real, cval)
    fill_complex(arrays, array, (imaginary,), by_imaginary, cval)
    out.real[...] = by_real.real - by_imaginary.imag
    out.imag[...] = by_real.imag + by_imaginary.real
