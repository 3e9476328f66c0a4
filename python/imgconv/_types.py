"""Sample types: those that the library has, and how the others are carried in them."""

import math
from typing import Any

import numpy as np

# In the order of the library's imgconv_type.
OWN = {
    "uint8": "u8",
    "uint16": "u16",
    "int32": "i32",
    "int64": "i64",
    "float32": "f32",
    "float64": "f64",
    "int16": "i16",
    "float16": "f16",
    "bfloat16": "bf16",
}
CARRIERS = {
    **{name: name for name in OWN},
    "bool": "uint8",
    "int8": "int16",
    "uint32": "int64",
    "uint64": "int64",
    "float128": "float64",
}
WHITES = {"uint8": 255, "uint16": 65535, **{name: 1 for name in CARRIERS if "float" in name}}


def size_of(name: str) -> int:
    """NumPy does not know bfloat16."""
    return 2 if name == "bfloat16" else np.dtype(name).itemsize


def name_of(dtype: Any) -> str:
    return str(dtype).removeprefix("torch.") if type(dtype).__module__ == "torch" else np.dtype(dtype).name


def choose_result(given: str, dtype: Any, of_out: str | None, is_signed: bool) -> str:
    if given not in CARRIERS:
        raise TypeError(f"imgconv filters arrays of real numbers, not of {given}")
    default = "float32" if given == "bool" or (is_signed and given.startswith("uint")) else given
    chosen = name_of(dtype) if dtype is not None else of_out or default
    if of_out not in (None, chosen):
        raise TypeError(f"out is {of_out}, but dtype is {chosen}; leave dtype out")
    if chosen not in CARRIERS or chosen == "bool":
        raise TypeError(f"a result holds integers or floats, not {chosen}")
    return chosen


def clamp(carried: Any, dtype: str, nodata: float | None) -> Any:
    """Brings a result within the range of the type that it is carried for. No valid sample becomes a hole."""
    if "float" in dtype:
        return carried
    narrow, wide = np.iinfo(dtype), np.iinfo(CARRIERS[dtype])
    low, high = narrow.min, min(narrow.max, wide.max)
    clamped = carried.clip(low, high)
    if nodata is None or low < nodata < high:
        return clamped
    mark = wide.min if math.isnan(nodata) else int(min(max(nodata, wide.min), wide.max))
    valid = carried.clip(low + (mark <= low), high - (mark >= high))
    return valid + (clamped - valid) * (carried == mark)
