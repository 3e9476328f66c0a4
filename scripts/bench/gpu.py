#!/usr/bin/env python3
"""Races imgconv's GPU back ends against CV-CUDA, NPP, cuDNN, CuPy and a device copy, on random data.

Prints Markdown tables of median times in ms. No time is shown for an output that has not been checked.
"""

from __future__ import annotations

import argparse
import functools
import sys

import numpy as np
from gpu_cases import SECTIONS, Case
from gpu_driver import Array, DeviceImage, Driver, Imgconv
from gpu_peers import PEERS, CupyFft, Peer

RUNS, SLOW_RUNS = 31, 5
BACKENDS = {"--no-shared": "gpu-global", "--shared": "gpu-shared", "--gpu": "gpu"}
RACED_SECTIONS = ("main", "float", "deep", "large")
# Peers truncate, some of them after each pass.
PEER_LEVELS = 2


@functools.lru_cache(maxsize=2)
def noise(shape: tuple[int, int, int], dtype: str) -> Array:
    generator = np.random.default_rng(1)
    if dtype == "f4":
        return generator.random(shape, np.float32)
    return np.frombuffer(generator.bytes(int(np.prod(shape)) * int(dtype[1])), dtype).reshape(shape).copy()


def matches(result: Array, expected: Array) -> bool:
    if expected.dtype.kind == "f":
        return bool(np.abs(result - expected).max() <= 2e-5)
    return bool(np.array_equal(result, expected))


def peer_matches(result: Array, expected: Array, margin: int) -> bool:
    """On every 16th row, within the margin. Where imgconv clamps, a peer may wrap around or overshoot."""
    result, expected = (
        image[margin : -margin or None : 16, margin : -margin or None] for image in (result, expected)
    )
    if expected.dtype.kind == "f":
        return bool(np.abs(result - expected).max() <= 1e-3)
    unclamped = (expected > PEER_LEVELS) & (expected < np.iinfo(expected.dtype).max - PEER_LEVELS)
    return bool(np.abs(result.astype(np.float32) - expected)[unclamped].max() <= PEER_LEVELS)


def time_peer(driver: Driver, peer: Peer, case: Case, image: Array, expected: Array) -> float | str:
    contestant = peer.enter(case, image) if case.is_linear else None
    if not contestant:
        return ""
    queue, fetch = contestant
    try:
        queue()
    except RuntimeError as error:
        print(f"{peer.name}, {case.name}: {error}", file=sys.stderr)
        return "failed"
    margin = case.side // 2 if isinstance(peer, CupyFft) else 0  # it has no border but zeros
    return driver.median_ms(queue, SLOW_RUNS) if peer_matches(fetch(), expected, margin) else "wrong"


def race(
    driver: Driver, imgconv: Imgconv, case: Case, backends: list[str], peers: list[Peer]
) -> dict[str, float | str]:
    image = noise(case.shape, case.dtype)
    expected = np.empty_like(image)
    imgconv.filter([*case.options(), ("backend", "cpu")], image, expected)
    source = DeviceImage(driver, image.shape, image.dtype).upload(image)
    result = DeviceImage(driver, image.shape, image.dtype)
    row: dict[str, float | str] = {"Job": case.name, "Copy": source.copy_ms(RUNS)}
    for flag in backends:
        if flag == "--no-shared" and case.is_wide:
            row[f"`{flag}`"] = ""
            continue
        result.poison()
        runs = SLOW_RUNS if flag == "--no-shared" else RUNS
        report = imgconv.filter(
            [*case.options(), ("backend", BACKENDS[flag]), ("repeat", str(runs))], source, result
        )
        if not matches(result.download(), expected):
            sys.exit(f"{case.name} with {flag} ({report.algorithm.decode()}) differs from the CPU")
        row[f"`{flag}`"] = report.filter
    row.update((peer.name, time_peer(driver, peer, case, image, expected)) for peer in peers)
    row["`--gpu` / copy"] = f"{report.filter / float(row['Copy']):.2f}"
    if peers:
        times = [time for peer in peers if isinstance(time := row[peer.name], float)]
        row["Best peer / `--gpu`"] = f"{min(times) / report.filter:.1f}" if times else ""
    return row


def print_row(cells: list[float | str]) -> None:
    print(
        "|",
        " | ".join(cell if isinstance(cell, str) else f"{cell:#.3g}".rstrip(".") for cell in cells),
        "|",
        flush=True,
    )


def installed_peers(driver: Driver, names: list[str]) -> list[Peer]:
    peers = []
    for name in names:
        try:
            peers.append(PEERS[name](driver))
            print(f"{peers[-1].name} {peers[-1].version}")
        except (ImportError, OSError) as error:
            print(f"skipped {name}: {error}")
    return peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", help="the path of libimgconv.so")
    parser.add_argument("--sections", nargs="+", choices=list(SECTIONS), default=list(SECTIONS))
    parser.add_argument("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    arguments = parser.parse_args()
    try:
        driver = Driver()
    except (OSError, RuntimeError) as error:
        sys.exit(f"there is no GPU to race on: {error}")
    print(driver.name())
    imgconv, peers = Imgconv(arguments.library), installed_peers(driver, arguments.peers)
    for section in arguments.sections:
        raced = section in RACED_SECTIONS
        print(f"\n### {section}\n")
        for index, case in enumerate(SECTIONS[section]):
            row = race(driver, imgconv, case, list(BACKENDS)[0 if raced else 1 :], peers if raced else [])
            if index == 0:
                print_row(list(row))
                print("|---" + "|---:" * (len(row) - 1) + "|")
            print_row(list(row.values()))


if __name__ == "__main__":
    main()
