"""Choosing how a filter of `imgconv.ndimage` runs: which passes join, their types, and the array's slabs."""

import functools
import math
import os
from typing import NamedTuple

import numpy as np

from ._job import MOST_COLOURS
from ._ndimage_kernels import KEPT_KERNELS, LONGEST_SIDE, Kernel, Term, joined
from ._ndimage_passes import LONGEST_AXIS, is_one_call, is_plane

SHORT_INTEGERS = "bool", "int8", "uint8", "int16", "uint16"
# The library has these only in host memory, and uint64 only in part. They go through float64, as in SciPy.
WIDE_INTEGERS = "uint32", "int64", "uint64"
SHORT_FLOATS = "float32", "float16", "bfloat16"

# malloc reuses temporary arrays of this size, where larger ones get fresh pages. More cores need more rows.
SLAB_SAMPLES = 2**18 * min(len(os.sched_getaffinity(0)), 4)
# A mean with more taps than this along an axis gives up the exact sums of whole float64 samples for speed.
LONGEST_EXACT_MEAN = 31
LARGEST_QUANTISED_GAIN = 2**16


class Plan(NamedTuple):
    """terms: the kernels, some of them joined.
    divides_each: whether each mean divides its own sums, as in SciPy. Else `divisor` divides the last sums.
    reads: the type that the first pass reads.
    carries: the type of the sums between passes.
    writes: the type that a term's last pass writes, if it also divides and rounds. Else it writes `carries`.
    axis, thickness: the array is filtered in slabs this thick along that axis.
    """

    terms: tuple[Term, ...]
    divides_each: bool
    divisor: int
    reads: str
    carries: str
    writes: str | None
    axis: int
    thickness: int


@functools.lru_cache(KEPT_KERNELS)
def plan_for(
    terms: tuple[Term, ...],
    is_magnitude: bool,
    shape: tuple[int, ...],
    given: str,
    wanted: str,
    has_cval: bool,
    is_on_host: bool,
) -> Plan:
    kernels = [kernel for term in terms for kernel in term]
    reads = "float64" if given in WIDE_INTEGERS else given
    gain = sum(math.prod(max(kernel.magnitude, 1) for kernel in term) for term in terms)
    has_cval = has_cval and any(kernel.border == "zero" for kernel in kernels)
    is_plain = not (has_cval or is_magnitude)

    # Whole sums are exact. Other weights on short integers take the library's own quantised sums.
    bound = math.inf if "float" in reads else gain * (1 if reads == "bool" else np.iinfo(reads).max + 1)
    is_whole = is_plain and bound < 2**53 and all(kernel.is_whole for kernel in kernels)
    is_quantised = is_plain and given in SHORT_INTEGERS and wanted in SHORT_INTEGERS and not is_whole
    is_quantised = is_quantised and gain < LARGEST_QUANTISED_GAIN
    carries = "float64"
    if is_whole and bound < 2**31:
        carries = "int16" if bound < 2**15 else "int32"
    elif is_quantised and all(kernel.gaussians for kernel in kernels):
        carries = "float32"

    divides_each = wanted == "float64" and not is_whole
    divisor = 1 if divides_each else math.prod(kernel.divisor for kernel in kernels)
    terms = tuple(
        tuple(choose_form(kernel, is_whole, wanted, is_on_host) for kernel in term) for term in terms
    )
    if not has_cval:
        terms = tuple(join_last_two(term, shape, reads, carries, is_whole, wanted) for term in terms)

    def can_finish(term: Term) -> bool:
        """The library sums in float64 if it reads or writes that type. For floats it divides the weights and
        not the sums, which only a shorter float hides."""
        last_reads = reads if len(term) == 1 else carries
        return is_one_call(term[-1], shape, last_reads, has_cval) and (
            (is_whole and "float" not in last_reads)
            or (last_reads == "float64" and wanted in SHORT_FLOATS)
            or ((is_quantised or "float64" in (last_reads, wanted)) and divisor == 1)
        )

    # SciPy adds up the terms in the result's type. That would round an integer or a 16-bit float too often.
    is_final = not is_magnitude and (len(terms) == 1 or wanted in ("float32", "float64"))
    writes = None
    if is_final and wanted not in WIDE_INTEGERS and all(map(can_finish, terms)):
        writes = "uint8" if wanted == "bool" else wanted

    has_temporaries = writes != wanted or reads != given or sum(map(len, terms)) > 1
    axis, thickness = choose_slabs(terms, shape, has_temporaries and is_on_host)
    return Plan(terms, divides_each, divisor, reads, carries, writes, axis, thickness)


def choose_form(kernel: Kernel, is_whole: bool, wanted: str, is_on_host: bool) -> Kernel:
    # The CPU adds mirrored samples before it multiplies, as SciPy does, but only down an image. A float64
    # result needs that to keep a symmetry of its input to the last bit, on which ties between peaks depend.
    if kernel.gaussians and wanted == "float64" and is_on_host:
        return kernel.downwards
    # The library's box has odd sides. It serves a mean where the rounding of its weights is harmless.
    is_harmless = is_whole or wanted in SHORT_FLOATS or kernel.divisor > LONGEST_EXACT_MEAN
    return kernel.as_blur if kernel.divisor > 1 and kernel.divisor % 2 and is_harmless else kernel


def join_last_two(
    term: Term, shape: tuple[int, ...], reads: str, carries: str, is_whole: bool, wanted: str
) -> Term:
    """Makes one call of two lines that lie in a plane.

    In such a call the library's rounding of floats differs from column to column. A float64 result would show
    that, and a flat region would not stay flat.
    """
    if len(term) < 2:
        return term
    down, across = sorted(term[-2:], key=lambda kernel: kernel.axes)
    if down.border != across.border or not is_plane(down.axes + across.axes, shape, MOST_COLOURS):
        return term
    lengths = down.shape + across.shape
    if not 1 < min(lengths) <= max(lengths) <= LONGEST_SIDE:
        return term
    if down.gaussians and across.gaussians:
        joins = down.shape == across.shape and wanted != "float64"
    elif is_whole:
        joins = "float" not in (reads if len(term) == 2 else carries)
    else:
        joins = down.is_blur and across.is_blur
    return (*term[:-2], joined(down, across)) if joins else term


def choose_slabs(terms: tuple[Term, ...], shape: tuple[int, ...], saves_memory: bool) -> tuple[int, int]:
    """Slabs keep the temporary arrays small, and cut an axis that is too long for the library."""
    size = math.prod(shape)
    for axis, length in enumerate(shape):
        if length > LONGEST_AXIS:
            overlap = overlap_along(terms, axis)
            if overlap >= LONGEST_AXIS // 2:
                raise ValueError(f"a kernel of {overlap + 1} taps is too long for an axis of {length}")
            return axis, LONGEST_AXIS // 2
    if saves_memory and size > 2 * SLAB_SAMPLES:
        for axis, length in enumerate(shape):
            # The overlap is filtered twice, so it is held to a quarter of a slab.
            thickness = max(SLAB_SAMPLES * length // size, 4 * overlap_along(terms, axis), 1)
            if 2 * thickness <= length:
                return axis, thickness
    return 0, shape[0]


def overlap_along(terms: tuple[Term, ...], axis: int) -> int:
    return max(sum(kernel.reach(axis)) for term in terms for kernel in term)
