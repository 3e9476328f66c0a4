"""The jobs of the GPU race."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from gpu_driver import Array, Options


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # box, dense, gaussian, unsharp or sobel
    size: float  # radius, side or sigma
    weight_bits: int = 8
    shape: tuple[int, int, int] = (6000, 8000, 3)
    dtype: str = "u1"
    border: str = "replicate"
    alpha: str = "auto"

    @property
    def side(self) -> int:
        if self.kind in ("dense", "sobel"):
            return int(self.size)
        return 2 * math.ceil(self.size if self.kind == "box" else 3 * self.size) + 1

    @property
    def is_linear(self) -> bool:
        """If so, it is what the peers' functions compute."""
        return self.kind in ("box", "dense", "gaussian") and (
            self.shape[2] != 4 or self.alpha == "independent"
        )

    @property
    def is_wide(self) -> bool:
        """If so, summing a whole window for each sample would take seconds."""
        return self.side > 63

    def whole_weights(self) -> Array:
        """A dense kernel that is not separable; about a fifth of its weights are negative."""
        top = 2 ** (self.weight_bits - 1) - 1
        weights = np.random.default_rng(self.side).integers(
            -top // 4, top, (self.side, self.side), endpoint=True
        )
        weights[self.side // 2, self.side // 2], weights[0, 0] = top, -top // 4
        return weights

    def real_weights(self) -> Array:
        if self.kind == "dense":
            weights = self.whole_weights().astype(np.float64)
        else:
            taps = np.arange(self.side) - self.side // 2
            row = np.ones(len(taps)) if self.kind == "box" else np.exp(-(taps**2) / (2 * self.size**2))
            weights = np.outer(row, row)
        return np.asarray(weights / weights.sum())

    def options(self) -> Options:
        common = [("border", self.border), ("alpha", self.alpha)]
        if self.kind == "sobel":
            return [("sobel", None), *common]
        if self.kind != "dense":
            return [("blur" if self.kind == "box" else self.kind, str(self.size)), *common]
        text = ";".join(" ".join(map(str, row)) for row in self.whole_weights())
        return [("kernel", text), ("normalize", None), *common]


def dense(side: int) -> Case:
    return Case(f"{side}x{side}", "dense", side)


def box(radius: int) -> Case:
    return Case(f"blur {radius}", "box", radius)


def gaussian(sigma: float) -> Case:
    return Case(f"Gaussian {sigma}", "gaussian", sigma)


def on_grey(dtype: str, *cases: Case) -> list[Case]:
    name = {"u2": "16-bit", "f4": "float32"}[dtype]
    return [replace(case, name=f"{name}, {case.name}", shape=(8192, 8192, 1), dtype=dtype) for case in cases]


def neighbours(case: Case) -> list[Case]:
    borders = ("zero", "symmetric", "reflect101", "wrap")
    return [
        case,
        replace(case, name=f"{case.name}, width 7999", shape=(6000, 7999, 3)),
        replace(case, name=f"{case.name}, grey", shape=(6000, 8000, 1)),
        replace(case, name=f"{case.name}, RGBA", shape=(6000, 8000, 4)),
        *(replace(case, name=f"{case.name}, {border}", border=border) for border in borders),
    ]


SECTIONS = {
    "main": [
        box(1),
        dense(3),
        dense(5),
        dense(11),
        Case("11x11, 16-bit weights", "dense", 11, weight_bits=16),
        dense(31),
        box(25),
        *map(gaussian, (0.5, 2, 10, 50, 300)),
        Case("unsharp 1.5", "unsharp", 1.5),
        Case("Sobel", "sobel", 3),
    ],
    "float": on_grey("f4", dense(5), dense(11), box(2), gaussian(2), gaussian(10)),
    "deep": on_grey("u2", gaussian(2), gaussian(10)),
    "large": [dense(63), dense(101), dense(201), *on_grey("u2", dense(101)), *on_grey("f4", dense(101))],
    "cliffs": [case for base in (dense(3), dense(11), gaussian(2)) for case in neighbours(base)],
    "sizes": [
        *(dense(side) for side in (7, 9, 13, 15)),
        *(box(radius) for radius in (2, 5, 60, 120, 500, 2000)),
        *(
            replace(case, name=f"{case.name}, 16-bit image", dtype="u2")
            for case in (dense(3), dense(11), box(25), gaussian(2))
        ),
    ],
    "alpha": [
        replace(case, name=f"{case.name}, alpha {alpha}", shape=(6000, 8000, 4), alpha=alpha)
        for case in (box(1), box(3), box(25), gaussian(1), gaussian(2), gaussian(10))
        for alpha in ("independent", "weighted")
    ],
}
