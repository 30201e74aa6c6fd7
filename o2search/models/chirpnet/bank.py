"""Chooses the few templates that best cover a population."""

from dataclasses import fields

import numpy as np
import scipy.fft

from o2search.dsp.frames import ramp
from o2search.simulation.population import Population
from o2search.simulation.spectra import TRAINING_SPECTRA, o2_spectra
from o2search.simulation.waveforms import Waveforms

_CANDIDATES = _SIGNALS = 400


def build_bank(population: Population, count: int, seed: int) -> dict[str, np.ndarray]:
    """Aligned-spin templates in order of chirp mass, picked greedily for the mean cube of the match."""
    rng = np.random.default_rng(seed)
    in_plane = {"inclination": 0.0, "spin1x": 0.0, "spin1y": 0.0, "spin2x": 0.0, "spin2y": 0.0}
    candidates = population.waveforms(
        [population.draw_parameters(rng) | in_plane for _ in range(_CANDIDATES)]
    )
    signals = _whitened(population.draw(rng, _SIGNALS))
    volume = np.array(
        [
            np.abs(scipy.fft.ifft(signals * template.conj(), 4096, norm="forward")).max(axis=1) ** 3
            for template in _whitened(candidates)
        ]
    )
    chosen: list[int] = []
    for turn in range(3 * count):  # later turns swap each pick for a better one
        others = chosen[1:] if turn >= count else chosen
        covered = volume[others].max(axis=0, initial=0)
        chosen = [*others, int(np.maximum(volume, covered).mean(axis=1).argmax())]
    bank = candidates[np.array(chosen)]
    bank = bank[np.argsort(bank.mchirp)]
    return {field.name: getattr(bank, field.name) for field in fields(bank)}


def _whitened(waveforms: Waveforms) -> np.ndarray:
    frequencies = np.arange(1024) / 2
    asd = o2_spectra(TRAINING_SPECTRA, "L1")[-1].smooth_asd(frequencies)
    plus = np.array([waveforms.polarisations(row, frequencies)[0] for row in range(len(waveforms))])
    white = plus * ramp(frequencies, 17, 20) / asd
    return (white / np.linalg.norm(white, axis=1, keepdims=True)).astype(np.complex64)
