"""CV-CUDA as a peer, on memory that PyTorch holds."""

import importlib
from functools import partial

from case import Case, samples
from race import Variant

torch, cvcuda = map(importlib.import_module, ["torch", "cvcuda"])
VERSION = cvcuda.__version__


def variants(case: Case) -> dict[str, Variant]:
    filter, shape, border = case.filter, case.image.shape, cvcuda.Border.REPLICATE
    if filter.is_wide:
        return {}
    source = torch.from_numpy(samples(case.image)).cuda().reshape(-1, *shape[-3:])
    result, sides = torch.empty_like(source), (filter.side, filter.side)
    tensors = [cvcuda.as_tensor(tensor, "NHWC") for tensor in (result, source)]
    if filter.kind == "box":
        queue = partial(cvcuda.averageblur_into, *tensors, sides, (-1, -1), border)
    elif filter.kind == "gaussian":
        queue = partial(cvcuda.gaussian_into, *tensors, sides, (filter.size, filter.size), border)
    else:
        weights = [torch.from_numpy(filter.window()).cuda()] * len(source)
        batches = [cvcuda.as_images(list(images)) for images in (result, source, weights)]
        anchors = torch.full((len(source), 2), -1, dtype=torch.int32, device="cuda")
        queue = partial(cvcuda.conv2d_into, *batches, cvcuda.as_tensor(anchors, "NC"), border)
    return {filter.kind: Variant(queue, lambda: result.cpu().numpy().reshape(shape))}
