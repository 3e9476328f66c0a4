"""Each peer is a module here. Importing it raises ImportError or OSError if the peer is not installed.

Its VERSION describes it, and `variants(job)` returns by name the ways in which it can do the job, if any.
"""

import importlib
from collections.abc import Iterable
from types import ModuleType

from harness import footnotes


def installed(peers: Iterable[str]) -> dict[str, ModuleType]:
    """Also gives the table a footnote for each peer, with its version or with why it is skipped."""
    found = {}
    for peer in peers:
        try:
            found[peer] = importlib.import_module(f"peers.{peer.lower().replace('-', '').replace(' ', '_')}")
            footnotes.append(f"{peer}: {found[peer].VERSION}.")
        except (ImportError, OSError) as error:
            footnotes.append(f"{peer} is skipped: {error}.")
    return found
