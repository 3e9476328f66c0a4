"""The library's errors and notes, with Python's names in place of the command's."""

import inspect
import re
import warnings

FILTERS = "blur", "gaussian", "unsharp", "sobel", "log", "dog", "highpass", "kernel"
_KEYWORDS = (
    "border sigma-y radius-y sigma-z radius-z layout derivative normalize divisor abs bias flip dilation "
    "anchor nodata fill linear unrounded alpha type threads device"
).split()
_NUMBER = r"-?(?:\d+(?:\.\d+)?(?:e[-+]?\d+)?|inf|nan)"
_LAYOUT = r"n?(?:c?d?hw|dchw|d?hwc)"
_WORD = (
    rf"zero|replicate|symmetric|reflect101|wrap|valid|ignore|mirror|reflect|independent|{_LAYOUT}|[uif]\d+"
)
_OPTION = re.compile(rf"--({'|'.join((*FILTERS, *_KEYWORDS))})\b(?: ({_NUMBER}(?:,{_NUMBER})*|{_WORD})\b)?")
_TYPE = re.compile(r"\b([uif])(8|16|32|64)\b")
_FAMILIES = {"u": "uint", "i": "int", "f": "float"}
_PHRASES = {
    " or -k sharpen": "",
    "-k '": "the kernel '",
    "bank the kernel": "bank",
    "it goes after": "it is for",
    "no such kernel file or built-in": "no such built-in",
    "more than --max-memory allows": "more than three quarters of the machine's",
    "; raise --max-memory": "",
    "this is a matrix": "this array is neither uint8 nor uint16",
    "an i64 matrix": "an array of 64-bit integers",
    "SIGMA[,RADIUS]": "sigma and radius",
    "SIGMA,RADIUS": "sigma, radius",
    "SIGMA[,AMOUNT[,THRESHOLD]]": "sigma, amount and threshold",
    "SIGMA": "sigma",
    "S1,S2": "sigma1 and sigma2",
    "X,Y,Z": "(x, y, z)",
    "X,Y": "(x, y)",
}


class Note(UserWarning):
    """A remark on a filter or its result, such as a picture that is mostly clipped."""


def spell(option: str, value: str | None) -> str:
    """An option of the command and its value, as a call or a keyword."""
    name = {"type": "dtype", "kernel": "correlate"}.get(option, option.replace("-", "_"))
    if value is None:
        return name
    listed = value.replace(",", ", ")
    if option in FILTERS:
        return f"{name}({listed})"
    return f"{name}=" + (
        repr(value) if re.fullmatch(_WORD, value) else f"({listed})" if "," in value else value
    )


def reword(message: str) -> str:
    for phrase, replacement in _PHRASES.items():
        message = message.replace(phrase, replacement)
    message = _OPTION.sub(lambda found: spell(found[1], found[2]), message)
    return _TYPE.sub(lambda found: _FAMILIES[found[1]] + found[2], message)


def warn(notes: list[str]) -> None:
    """Empties the list, which other threads may share, and blames the first caller outside the package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    while True:
        try:
            text = notes.pop(0)
        except IndexError:
            return
        warnings.warn(reword(text), Note, stacklevel=level)
