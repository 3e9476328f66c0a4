"""Filters an array that is too large for one machine: dask_tiles.py SCHEDULER IN.zarr OUT.zarr"""

# mypy: allow-untyped-calls
import sys
from typing import Any

import dask.array
from dask.distributed import Client

import imgconv


def filter_tiles(job: imgconv.Filter, image: Any) -> Any:
    """The image is (height, width), or (height, width, channels) with all channels in each chunk."""
    # With no boundary from Dask, the tiles on the edge get the filter's own border.
    return image.map_overlap(job, depth=job.halo, boundary="none", dtype=image.dtype, threads=1)


if __name__ == "__main__":
    scheduler, source, target = sys.argv[1:]
    with Client(scheduler):
        filter_tiles(imgconv.Filter().gaussian(2).sobel(), dask.array.from_zarr(source)).to_zarr(target)
