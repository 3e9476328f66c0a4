"""A sigma for each image. The library takes them with each run of a job whose own sigma is their bound."""

import math
from typing import Any

import numpy as np
import numpy.typing as npt

from ._arrays import has_mask, library_of
from ._settings import plain

Sigmas = npt.NDArray[np.float64]

# Smaller radii are rounded up to an even number, and larger ones to their three leading bits.
FINEST_STEP, LEADING_BITS = 2, 3
LARGEST_RADIUS = 4096
BOUND_WITH_RADIUS = 1e6


def as_sigmas(value: Any) -> Sigmas:
    """A copy in host memory, so that a backward pass has the values of its forward pass."""
    library = library_of(value)
    library.refuse_tracing(value, "sigma")
    given = np.asanyarray(
        plain(value, "sigma") if isinstance(value, list | tuple) else library.to_host(value)
    )
    if not np.can_cast(given.dtype, np.float64, "same_kind"):
        raise TypeError(f"sigma holds real numbers, not {given.dtype.name}")
    if has_mask(given) and np.ma.is_masked(given):
        raise ValueError("sigma has masked values")
    return np.array(given, np.float64)


def bound_for(sigmas: Sigmas, name: str, has_radius: bool, has_derivative: bool) -> float:
    """The sigma of the job that runs `sigmas`. There are few bounds, so new sigmas mostly find their plan."""
    if sigmas.ndim != 1:
        raise ValueError(f"sigma is a number, or a row with one for each image, not of shape {sigmas.shape}")
    least, largest = (float(sigmas.min()), float(sigmas.max())) if sigmas.size else (0, 0)
    if not 0 <= least <= largest < math.inf:
        raise ValueError(
            f"each sigma is a finite number of 0 or more, not {largest if least >= 0 else least}"
        )
    if has_radius:  # which alone decides the plan
        return max(BOUND_WITH_RADIUS, largest)
    reach = 4 if name == "log" or has_derivative else 3
    if reach * largest > LARGEST_RADIUS:  # so that the library's refusal names the caller's number
        return largest
    radius = max(math.ceil(reach * largest), 1)
    step = max(FINEST_STEP, (1 << radius.bit_length()) >> LEADING_BITS)
    return max((radius + -radius % step) / reach, largest)
