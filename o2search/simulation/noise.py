"""Coloured, drifting, glitchy noise. Any span can be made alone, and always comes out the same."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from o2search.detectors import IFOS
from o2search.dsp.frames import PAD, apply_filter, short_response
from o2search.simulation import glitches
from o2search.simulation.glitches import Glitch, GlitchMix
from o2search.simulation.spectra import Spectrum

_CELL = 32  # seconds drawn from one seed
_GLITCH_CELL = 1024
_WHITE, _GLITCHES, _DRIFT = range(3)


def add_at(series: np.ndarray, snippet: np.ndarray, first: int) -> None:
    """Add the part of a snippet that falls inside a series."""
    inside = series[max(first, 0) : max(first + len(snippet), 0)]
    inside += snippet[max(-first, 0) :][: len(inside)]


def add_glitches(
    strain: np.ndarray, start: int, sample_rate: int, spectrum: Spectrum, chosen: Iterable[Glitch]
) -> None:
    asd = spectrum.smooth_asd(np.fft.rfftfreq(glitches.DURATION * sample_rate, 1 / sample_rate))
    for glitch in chosen:
        first = round((glitch.gps - glitches.DURATION / 2 - start) * sample_rate)
        add_at(strain, glitch.strain(sample_rate, asd), first)


@dataclass(frozen=True)
class Noise:
    """One detector's noise. ``drift`` is the relative scatter of its amplitude over minutes."""

    ifo: str
    seed: int
    spectrum: Spectrum
    glitch_mix: GlitchMix
    drift: float = 0.03

    def _rng(self, purpose: int, cell: int = 0) -> np.random.Generator:
        return np.random.default_rng([self.seed, IFOS.index(self.ifo), purpose, cell])

    def glitches(self, start: float, end: float) -> list[Glitch]:
        cells = range(int(start // _GLITCH_CELL), int(end // _GLITCH_CELL) + 1)
        drawn = (
            self.glitch_mix.draw(self._rng(_GLITCHES, cell), self.ifo, begin, begin + _GLITCH_CELL)
            for cell in cells
            for begin in [cell * _GLITCH_CELL]
        )
        return sorted((g for cell in drawn for g in cell if start <= g.gps < end), key=lambda g: g.gps)

    def strain(self, start: int, end: int, sample_rate: int) -> np.ndarray:
        """Scaled float32 strain."""
        cells = range((start - PAD) // _CELL, (end + PAD - 1) // _CELL + 1)
        white = np.empty((len(cells), _CELL * sample_rate), np.float32)
        for cell, row in zip(cells, white, strict=True):
            self._rng(_WHITE, cell).standard_normal(dtype=np.float32, out=row)
        first = cells[0] * _CELL
        white.reshape(-1, sample_rate)[:] *= self._amplitude(first + np.arange(len(cells) * _CELL))[:, None]

        asd = self.spectrum.asd(np.fft.rfftfreq(2 * PAD * sample_rate, 1 / sample_rate))
        colour = short_response(asd * np.sqrt(sample_rate / 2), sample_rate)
        strain = apply_filter(white.ravel(), first, sample_rate, lambda _: colour)
        strain = strain[(start - first) * sample_rate : (end - first) * sample_rate]
        reach = glitches.DURATION / 2
        if nearby := self.glitches(start - reach, end + reach):
            add_glitches(strain, start, sample_rate, self.spectrum, nearby)
        return strain

    def _amplitude(self, gps: np.ndarray) -> np.ndarray:
        rng = self._rng(_DRIFT)
        periods = np.exp(rng.uniform(np.log(40), np.log(4000), 8))
        waves = np.sin(2 * np.pi * (gps[:, None] / periods + rng.uniform(size=8)))
        return np.exp(self.drift * waves.sum(axis=1) / 2).astype(np.float32)
