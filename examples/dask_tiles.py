"""Filters an array that is too large for one machine: dask_tiles.py SCHEDULER IN.zarr OUT.zarr"""

# mypy: allow-untyped-calls
import functools
import sys
from typing import Any

import dask.array
import numpy as np
from dask.distributed import Client

import imgconv


def filter_tiles(job: imgconv.Filter, image: Any, layout: Any = None, **options: Any) -> Any:
    """Each chunk holds all channels. The default layout is "hw" or "hwc", and that of a volume is "dhw"."""
    layout = layout or "hwc"[: image.ndim]
    tile: Any = functools.partial(job, layout=layout, threads=1, **options)
    # Dask does not pass its dtype on, and believes whatever it is told. A sample shows the true type.
    sample = tile(np.zeros([n if axis == "c" else 1 for axis, n in zip(layout, image.shape)], image.dtype))
    # With no boundary from Dask, the tiles on the edge get the filter's own border.
    return image.map_overlap(tile, depth=job.depth(layout), boundary="none", dtype=sample.dtype)


if __name__ == "__main__":
    scheduler, source, target = sys.argv[1:]
    with Client(scheduler):
        filter_tiles(imgconv.Filter().gaussian(2).sobel(), dask.array.from_zarr(source)).to_zarr(target)
