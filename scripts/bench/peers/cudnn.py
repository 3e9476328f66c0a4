"""cuDNN as a peer, through PyTorch, which lets it try every algorithm. It gets padded planes of floats."""

import importlib
from typing import Any

import numpy as np
from case import Case, samples
from race import Variant

torch = importlib.import_module("torch")
if not torch.backends.cudnn.is_available():
    raise ImportError("PyTorch has no cuDNN")
torch.backends.cudnn.benchmark = True
torch.backends.cudnn.allow_tf32 = False
VERSION = f"{torch.backends.cudnn.version()} in PyTorch {torch.__version__}"


def variants(case: Case) -> dict[str, Variant]:
    if case.filter.is_wide:
        return {}
    weights = torch.from_numpy(case.filter.window()).cuda()[None, None]
    planes = torch.from_numpy(samples(case.image).astype(np.float32)).cuda().permute(2, 0, 1)[:, None]
    planes = torch.nn.functional.pad(planes, [case.filter.radius] * 4, "replicate").contiguous()
    is_one_pass = case.filter.kind == "dense" or case.filter.side <= 3
    passes = [weights] if is_one_pass else [weights.sum(2, True), weights.sum(3, True)]

    def queue() -> Any:
        result = planes
        for kernel in passes:
            result = torch.nn.functional.conv2d(result, kernel)
        return result

    return {"conv2d": Variant(queue, lambda: queue()[:, 0].permute(1, 2, 0).cpu().numpy())}
