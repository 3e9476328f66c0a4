"""A call's filters and options as one text, which is all that a PyTorch graph keeps of them."""

import base64
import functools
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _types
from ._functions import OF_THE_CALL, VARIABLES, filter_of
from ._settings import Settings, Weights, as_kernel, as_mark, plain

KEPT_RECIPES = 64


class CallOptions(NamedTuple):
    """The options of a call, in the order in which a Call takes them."""

    layout: str | None = None
    alpha: Any = False
    dtype: Any = None
    nodata: float | None = None
    fill: bool = False
    linear: bool = False
    unrounded: bool = False
    threads: int | None = None


class Recipe(NamedTuple):
    """If the operator gets a tensor too, that takes the place of the first filter's sigma or kernel."""

    settings: Settings
    options: CallOptions

    def text(self) -> str:
        filters = [
            (
                name,
                (value.shape, base64.b64encode(value.doubles).decode())
                if isinstance(value, Weights)
                else value,
            )
            for name, value in self.settings
        ]
        options = {
            name: _types.name_of(value) if name == "dtype" else plain(value, name)
            for name, value in zip(CallOptions._fields, self.options)
            if value is not CallOptions._field_defaults[name]
        }
        return json.dumps({"filters": filters, **options}, separators=(",", ":"))

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.settings)

    @property
    def variable(self) -> str:
        return "kernel" if self.settings[0][0] == "kernel" else "sigma"

    @property
    def has_radius(self) -> bool:
        name, numbers = self.settings[0]
        return name == "gaussian" and "," in str(numbers)

    def with_sigma(self, sigma: float) -> "Recipe":
        name, numbers = self.settings[0]
        return self._replace(
            settings=((name, ",".join([str(sigma), *str(numbers).split(",")[1:]])), *self.settings[1:])
        )

    def with_sigma_of_0(self) -> "Recipe":
        """As in `as_smoothing`, a blur that is 0 along all axes becomes a box that copies."""
        if ("border", "valid") in self.settings:
            raise ValueError(
                "under border='valid' a traced sigma must be positive: 0 would change the result's shape"
            )
        own = [each for each in self.settings if each[0] in ("sigma-y", "sigma-z", "derivative")]
        if self.has("log", "highpass") or any(str(value).strip("0.,") for _, value in own):
            return self.with_sigma(0.0)
        return self._replace(
            settings=(("blur", "0"), *[each for each in self.settings[1:] if each not in own])
        )

    def with_kernel(self, kernel: str | Weights) -> "Recipe":
        return self._replace(settings=(("kernel", kernel), *self.settings[1:]))

    def with_layout(self, layout: str) -> "Recipe":
        return self._replace(options=self.options._replace(layout=layout))

    def without_bias(self) -> "Recipe":
        return self._replace(settings=tuple(setting for setting in self.settings if setting[0] != "bias"))

    def obstacle(self, sample_type: str) -> str | None:
        """Why the result's shape or type depends on the values of the tensor, which a graph cannot know."""
        if self.variable == "kernel":
            if sample_type.startswith("uint") and self.options.dtype is None:
                return "a kernel that is a tensor needs a dtype here, since its sum decides the result's type"
        elif not self.has_radius and (self.has("anchor") or ("border", "valid") in self.settings):
            return "a sigma that is a tensor needs a radius here, with an anchor or border='valid'"
        return None


@functools.lru_cache(KEPT_RECIPES)
def parse(text: str) -> Recipe:
    options = json.loads(text)
    settings = tuple(
        (name, Weights(base64.b64decode(value[1]), tuple(value[0])) if isinstance(value, list) else value)
        for name, value in options.pop("filters")
    )
    if "nodata" in options:
        options["nodata"] = as_mark(options["nodata"])
    return Recipe(settings, CallOptions(**options))


def of_function(method: str, keywords: Mapping[str, Any], has_tensor: bool, gives_notes: bool) -> Recipe:
    """The recipe of a call of a function. With `has_tensor`, a 1 stands in for its sigma or kernel."""
    options, arguments = {}, {}
    for name, value in keywords.items():
        if name in ("out", "stream"):
            continue
        if name in OF_THE_CALL:
            options[name] = value
        elif has_tensor and name in VARIABLES:
            arguments[name] = as_kernel([1]) if name == "kernel" else 1
        else:
            arguments[name] = as_kernel(value) if name == "kernel" else plain(value, name)
    settings = filter_of(method, gives_notes and not has_tensor, **arguments)._settings
    return Recipe(settings, CallOptions(**options))
