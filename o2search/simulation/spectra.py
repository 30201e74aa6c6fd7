"""Noise spectra: smoothed fits to O2's, and random variations on them."""

import json
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from o2search.dsp.frames import ramp
from o2search.errors import O2SearchError
from o2search.units import STRAIN_SCALE

TEST_SPECTRA = ("170809", "170818")  # no shipped network has seen these
TRAINING_SPECTRA = ("170104", "170729", "170814", "170814-ogc", "170823")


@dataclass(frozen=True)
class Spectrum:
    """An amplitude spectral density: a smooth curve, and lines as (frequency, height over the curve)."""

    frequencies: tuple[float, ...]
    levels: tuple[float, ...]
    lines: tuple[tuple[float, float], ...]

    def smooth_asd(self, frequencies: np.ndarray) -> np.ndarray:
        """The curve in scaled strain, continued by a seismic wall below and by shot noise above."""
        low, high = self.frequencies[0], self.frequencies[-1]
        safe = np.maximum(frequencies, 10.0)
        curve = np.exp(np.interp(np.log(safe), np.log(self.frequencies), np.log(self.levels)))
        return STRAIN_SCALE * curve * np.maximum(low / safe, 1) ** 5 * np.maximum(safe / high, 1)

    def asd(self, frequencies: np.ndarray) -> np.ndarray:
        power = np.ones(len(frequencies))
        for centre, height in self.lines:
            near = slice(*np.searchsorted(frequencies, (centre - 8, centre + 8)))
            power[near] += height**2 / (1 + ((frequencies[near] - centre) / 0.25) ** 2) ** 2
        return self.smooth_asd(frequencies) * np.sqrt(power) * ramp(frequencies, 4, 9)

    def varied(self, rng: np.random.Generator) -> "Spectrum":
        """Another day's spectrum, or another run's: level, slope, low-frequency wall and lines all move."""
        frequencies = np.array(self.frequencies)
        bends = np.interp(np.log(frequencies), np.log([20, 35, 60, 150, 400, 1000]), rng.normal(0, 0.12, 6))
        wall = rng.normal(-0.1, 0.45) * np.maximum(np.log(70 / frequencies), 0)
        levels = np.array(self.levels) * np.exp(rng.normal(0, 0.18) + bends + wall)
        levels = np.where(frequencies < 70, np.maximum(levels, np.interp(70, frequencies, levels)), levels)
        kept = [(centre, height * rng.uniform(0.3, 1.5)) for centre, height in self.lines]
        new = [(float(rng.choice([35, 37, 60, 120, 180]) + rng.normal(0, 0.3)), 10 ** rng.uniform(0.3, 2))]
        return Spectrum(self.frequencies, tuple(levels), tuple(kept + new * rng.integers(2)))


@cache
def _table() -> dict[str, Any]:
    return json.loads(files("o2search.simulation").joinpath("data/o2_spectra.json").read_bytes())


def o2_spectra(names: tuple[str, ...], ifo: str) -> list[Spectrum]:
    """The detector's spectrum on each of the named days that it was observing."""
    days = _table()["spectra"]
    if unknown := set(names) - set(days):
        raise O2SearchError(f"unknown spectrum {min(unknown)!r}; choose from {', '.join(days)}")
    fits = [days[name][ifo] for name in names if ifo in days[name]]
    if not fits:
        raise O2SearchError(f"there is no {ifo} spectrum among {', '.join(names)}")
    frequencies = tuple(_table()["frequencies"])
    return [Spectrum(frequencies, tuple(fit["asd"]), tuple(map(tuple, fit["lines"]))) for fit in fits]
