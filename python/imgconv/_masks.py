"""NumPy's masked arrays. Their holes go through the library as NaN, which no valid result can equal."""

from collections.abc import Callable
from typing import Any

import numpy as np

from . import _types

# A mean that lies on a half, but for its rounding error, is still rounded up.
TIE_NUDGE = 1e-9
LARGEST_WHOLE_DOUBLE = 2**53


def filter_masked(
    run: Callable[..., Any], is_signed: bool, array: Any, out: Any, dtype: Any, nodata: Any, fill: Any
) -> Any:
    """`run` filters a plain array, with the call's other options. The array or `out` has a mask."""
    values, holes = np.asarray(np.ma.getdata(array)), np.ma.getmaskarray(array)
    if out is not None and not isinstance(out, np.ndarray):
        raise TypeError(f"out must be a masked array, not {type(out).__name__!r}")
    wanted = _types.choose_result(
        values.dtype.name, dtype, None if out is None else out.dtype.name, is_signed
    )
    if holes.any() or nodata is not None:
        if out is not None and not isinstance(out, np.ma.MaskedArray):
            raise TypeError("out must be a masked array, or the holes would be lost")
        holes = holes if nodata is None else holes | (values == nodata)
        result = filter_around(run, values, holes, wanted, fill)
    else:
        result = np.ma.MaskedArray(run(values, dtype=wanted))
    if isinstance(array, np.ma.MaskedArray) and wanted == values.dtype.name:
        result.fill_value = array._fill_value  # type: ignore[attr-defined]
    if out is None:
        return result
    if out.shape != result.shape:
        raise ValueError(f"out has shape {out.shape}, but the result has {result.shape}")
    out[...] = result
    return out


def filter_around(run: Callable[..., Any], values: Any, holes: Any, wanted: str, fill: Any) -> Any:
    is_single = {_types.CARRIERS[values.dtype.name], _types.CARRIERS[wanted]} == {"float32"}
    floats = values.astype(np.float32 if is_single else np.float64)
    floats[holes] = np.nan
    if values.dtype.kind in "iu" and values.itemsize == 8 and (abs(floats) >= LARGEST_WHOLE_DOUBLE).any():
        raise ValueError(
            "a masked array is summed in float64, which cannot hold its integers of 2**53 or more"
        )
    result = run(floats, nodata=np.nan, fill=fill)
    holes = np.isnan(result)
    if "int" in wanted:
        limits = np.iinfo(wanted)
        result[holes] = 0
        result = np.floor(result + (0.5 + TIE_NUDGE)).clip(limits.min, min(limits.max, 2**63 - 1024))
    return np.ma.MaskedArray(result.astype(wanted, copy=False), holes)
