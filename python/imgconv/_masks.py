"""NumPy's masked arrays. Their holes go through the library as a value that no valid sample can have.

The route depends on the types alone, so a tile without holes gets the bytes that it has in the whole image.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _types
from ._arrays import has_mask

# A picture goes in a wider type, with its holes one level above white, as the command takes a masked TIFF.
WIDER = {"uint8": "uint16", "uint16": "int32"}

# A mean that lies on a half, but for its rounding error, is still rounded up.
TIE_NUDGE = 1e-9
LARGEST_WHOLE_DOUBLE = 2**53

# Filters a plain array with the call's other options: run(array, dtype, nodata, white).
Run = Callable[[Any, str, float | None, int], Any]


def filter_masked(
    run: Run, array: Any, out: Any, wanted: str, nodata: float | None, mixes_levels: bool
) -> Any:
    """The array or `out` has a mask. `wanted` is the result's type; `mixes_levels` means alpha or linear."""
    values, holes = np.asarray(np.ma.getdata(array)), np.ma.getmaskarray(array)
    if nodata is not None:
        holes = holes | find_marks(values, nodata)
    if out is not None and not (has_mask(out) or (isinstance(out, np.ndarray) and not holes.any())):
        raise TypeError("out must be a masked array, or the holes would be lost")
    if mixes_levels and holes.any():
        raise ValueError("a mask goes with neither alpha nor linear; pass a plain array and nodata")

    if mixes_levels or (nodata is None and not has_mask(array)):
        result = np.ma.MaskedArray(run(values, wanted, None, 0))
    elif wanted == values.dtype.name and wanted in WIDER:
        white = _types.WHITES[wanted]
        wide = values.astype(WIDER[wanted])
        wide[holes] = white + 1
        wide = run(wide, WIDER[wanted], white + 1, white)
        result = np.ma.MaskedArray(wide.astype(wanted), wide > white)
    else:
        result = filter_as_floats(run, values, holes, wanted)

    if wanted == values.dtype.name:  # NumPy's own functions keep the fill value and the data under a mask
        result.fill_value = getattr(array, "_fill_value", None)
        result.data[np.ma.getmaskarray(result)] = np.nan if "float" in wanted else result.fill_value
        if result.shape == values.shape:
            np.copyto(result.data, values, where=holes & result.mask)
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, but the result has {result.shape}")
    out[...] = result
    return out


def find_marks(values: Any, nodata: float) -> Any:
    """As in the library, the largest float32 may be given with too few digits."""
    largest = float(np.finfo(np.float32).max)
    is_largest = values.dtype.name == "float32" and abs(abs(nodata) / largest - 1) < 1e-5
    return (
        abs(values * np.sign(nodata, dtype=np.float32) / largest - 1) < 1e-5
        if is_largest
        else values == nodata
    )


def filter_as_floats(run: Run, values: Any, holes: Any, wanted: str) -> Any:
    is_single = {values.dtype.name, wanted} <= {"float16", "bfloat16", "float32"}
    floats = values.astype(np.float32 if is_single else np.float64)
    floats[holes] = np.nan
    if values.dtype.kind in "iu" and values.itemsize == 8 and (abs(floats) >= LARGEST_WHOLE_DOUBLE).any():
        raise ValueError("a masked array is summed in float64, which cannot hold integers of 2**53 or more")
    result = run(floats, floats.dtype.name, np.nan, 0)
    holes = np.isnan(result)
    if "int" in wanted:
        limits = np.iinfo(wanted)
        result[holes] = 0
        result = np.floor(result + (0.5 + TIE_NUDGE)).clip(limits.min, min(limits.max, 2**63 - 1024))
    return np.ma.MaskedArray(result.astype(wanted, copy=False), holes)
