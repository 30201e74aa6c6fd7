"""Time scans beside PyCBC and the plain recipe, on one core, from gzip GWOSC-layout files to rows in SQL.

    python -m benchmarks.speed --workdir DIR

Every program's start-up is timed apart and left out of the ratios. The machine should be otherwise idle.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from benchmarks.baselines import time_plain_recipe, time_pycbc_inspiral
from o2search.cli.tables import print_table
from o2search.models.network import Network
from o2search.models.registry import shipped_folder
from o2search.models.resnet50 import build_resnet
from o2search.models.stored import StoredModel
from o2search.simulation.files import simulate
from o2search.simulation.mock import MOCK_START, TILE
from o2search.store.query import query


@dataclass(frozen=True)
class Scan:
    wall: float
    seconds: float  # of two-detector data
    memory: float  # bytes, of the largest process
    startup: float = 0.0

    @property
    def speed(self) -> float:
        return self.seconds / (self.wall - self.startup)


def run_scan(files: list[Path], options: list[str]) -> Scan:
    with tempfile.TemporaryDirectory() as workdir:
        line = [sys.executable, "-m", "o2search", "scan", "--workdir", workdir, *options, *map(str, files)]
        began, memory = time.perf_counter(), 0
        process = psutil.Popen(line, stdout=subprocess.DEVNULL)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error, subprocess.TimeoutExpired):
                memory = max(memory, *(one.memory_info().rss for one in [process, *process.children(True)]))
                process.wait(0.25)
        wall = time.perf_counter() - began
        if process.returncode:
            raise RuntimeError(f"{' '.join(line)} failed")
        return Scan(wall, query("SELECT sum(gps_end - gps_start) FROM analysed", workdir).rows[0][0], memory)


def time_scan(files: list[Path], tiny: list[Path], *options: str) -> Scan:
    """Start-up is the same command on a few seconds that straddle two chunks, so that it starts Dask."""
    whole, start = run_scan(files, list(options)), run_scan(tiny, list(options))
    return replace(whole, seconds=whole.seconds - start.seconds, startup=start.wall)


def full_width(mass: str, precision: str, workdir: Path) -> str:
    """An untrained full-width network, which runs as fast as a trained one, and flags nothing."""
    stored, folder = (
        StoredModel.load(shipped_folder("resnet50", mass, "L1-H1")),
        workdir / f"{mass}-{precision}",
    )
    if not folder.exists():
        stored.networks["resnet"] = Network.from_keras(build_resnet(2, 1.0))
        for weights in stored.networks["resnet"].weights:
            if (
                len(weights) == 4
            ):  # a zero scale in batch normalisation would let a runtime drop whole branches
                weights[0][:] = 0.5
        stored.card["settings"] |= {"width": 1.0, "precision": precision}
        stored.card["thresholds"]["default"] = 1e30
        stored.save(folder)
    return str(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workdir", type=Path, required=True, help="takes 2 GB; the files are reused")
    workdir = parser.parse_args().workdir

    def files(name: str, start: int, duration: int) -> list[Path]:
        if not (workdir / name).exists():
            simulate(workdir / name, start=start, duration=duration, injections=0, seed=77)
        return sorted((workdir / name).glob("*.hdf5"), key=lambda path: path.name.split("-")[2])

    many, tiny = files("long", MOCK_START, 7 * TILE), files("tiny", MOCK_START - 8, 16)
    first = {path.name[2:4]: path for path in many[:2]}
    wide = {
        (mass, kind): full_width(mass, kind, workdir) for mass in ("high", "low") for kind in ("bf16", "f32")
    }
    two_workers = time_scan(many, tiny, "--model", "chirpnet", "--workers", "2")
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})

    def ours(model: str, strain: list[Path], *options: str) -> Scan:
        return time_scan(strain, tiny, "--model", model, "--workers", "1", *options)

    pycbc = time_pycbc_inspiral(first, workdir / "pycbc", 2048)
    plain = {mass: time_plain_recipe(first, 400, mass) for mass in ("high", "low")}
    scans = {
        ("chirpnet", "high"): ours("chirpnet", many),
        ("chirpnet, no slides", "high"): ours("chirpnet", many, "--slides", "0"),
        ("chirpnet, two workers on two cores", "high"): two_workers,
        **{("resnet50", mass): ours("resnet50", many[:4], "--mass", mass) for mass in plain},
        **{
            (f"resnet50, full width, {kind}", mass): ours(path, many[:2])
            for (mass, kind), path in wide.items()
        },
    }
    rows: list[tuple[object, ...]] = [
        (name, mass, round(s.speed), round(s.speed / pycbc.speed, 1) if mass == "high" else None,
         round(s.speed / plain[mass].speed, 1), round(s.startup, 1), round(s.memory / 1e6))
        for (name, mass), s in scans.items()
    ]  # fmt: skip
    baselines = {(f"pycbc_inspiral ({pycbc.backend})", "high"): pycbc}
    baselines |= {("plain recipe", mass): timing for mass, timing in plain.items()}
    rows += [(*key, round(t.speed, 1), None, None, round(t.startup, 1), None) for key, t in baselines.items()]
    print_table(("search", "mass", "x_real_time", "x_pycbc", "x_plain", "startup_s", "peak_mb"), rows)


if __name__ == "__main__":
    main()
