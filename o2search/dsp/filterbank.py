"""Banks of unit-norm filters run along a whitened stream: Q tiles and chirp templates.

Both give energies with mean 1 in Gaussian noise (half the squared SNR), 80 columns a second.
Column ``k`` of a span covers the times from ``start + k/80`` to ``start + (k+1)/80``.
"""

from dataclasses import dataclass

import numpy as np
import scipy.fft

from o2search.dsp.conditioning import Whitened
from o2search.dsp.frames import FRAME, HOP, drop_pads, frame_frequencies, frame_spectra, ramp
from o2search.dsp.spectrum import LOW_FREQUENCY, TOP_OF_BAND

COLUMN_RATE = 80
SNR_RATE = 640  # complex samples a second of a template's SNR: fine enough to compare phases


@dataclass(frozen=True)
class _Band:
    """Filters that are narrow enough to share one output rate."""

    rows: slice
    first_bins: list[int]
    weights: list[np.ndarray]
    rate: int

    def filter(self, spectra: np.ndarray) -> np.ndarray:
        """The complex output of each filter, shaped (row, frame, sample), pads included."""
        product = np.zeros((len(self.weights), len(spectra), FRAME * self.rate), np.complex64)
        for row, first, weight in zip(product, self.first_bins, self.weights, strict=True):
            np.multiply(spectra[:, first : first + len(weight)], weight, out=row[:, : len(weight)])
        return scipy.fft.ifft(product, norm="forward", overwrite_x=True)


def _unit_norm(weight: np.ndarray, sample_rate: int) -> np.ndarray:
    norm = np.sqrt(FRAME * sample_rate * np.sum(np.abs(weight) ** 2, axis=-1, keepdims=True))
    return (weight / norm).astype(np.complex64)


class _Grid:
    """An output array that is filled a batch of frames at a time, and then cut to the span."""

    def __init__(self, rows: int, start: int, end: int, rate: int, dtype: type) -> None:
        self._first = start // HOP * HOP
        self._span = slice((start - self._first) * rate, (end - self._first) * rate)
        self._frames: np.ndarray = np.empty((rows, -(-(end - self._first) // HOP), HOP * rate), dtype)

    def put(self, rows: slice, gps: int, frames: np.ndarray) -> None:
        first = (gps - self._first) // HOP
        self._frames[rows, first : first + frames.shape[1]] = drop_pads(frames)

    def result(self) -> np.ndarray:
        return self._frames.reshape(len(self._frames), -1)[:, self._span]


class QBank:
    """The constant-Q transform, with gwpy's bisquare tiles at log-spaced frequencies."""

    def __init__(self, q: float, band: tuple[float, float], rows: int, sample_rate: int) -> None:
        self.frequencies = np.geomspace(band[0], band[1], rows)
        self._sample_rate = sample_rate
        bins = frame_frequencies(sample_rate)
        in_band = (bins >= LOW_FREQUENCY - 2) & (bins <= TOP_OF_BAND * sample_rate / 2)
        tiles = []
        for frequency in self.frequencies:
            offset = (bins - frequency) / (frequency * np.sqrt(11) / q)
            inside = np.flatnonzero((np.abs(offset) < 1) & in_band)
            # The tile's skirts are weak, but folding them over would bias the energy.
            rate = COLUMN_RATE * 2 ** max(0, int(np.ceil(np.log2(len(inside) / FRAME / COLUMN_RATE))))
            centre_in_column = np.exp(1j * np.pi * bins[inside] / rate)
            weight = _unit_norm((1 - offset[inside] ** 2) ** 2 * centre_in_column, sample_rate)
            tiles.append((rate, int(inside[0]), weight))
        self._bands = []
        first = 0
        while first < rows:  # a few rows at a time, to stay in cache
            rate = tiles[first][0]
            last = first + 1
            while last < rows and tiles[last][0] == rate and (last - first) * rate < 1280:
                last += 1
            _, first_bins, weights = zip(*tiles[first:last], strict=True)
            self._bands.append(_Band(slice(first, last), list(first_bins), list(weights), rate))
            first = last

    def energies(self, white: Whitened, start: int, end: int) -> np.ndarray:
        """Mean energy in each column, shaped (row, column)."""
        grid = _Grid(len(self.frequencies), start, end, COLUMN_RATE, np.float32)
        for gps, spectra in frame_spectra(white.data, white.start, self._sample_rate, start, end):
            for band in self._bands:
                parts = band.filter(spectra).view(np.float32)
                np.square(parts, out=parts)
                pool = band.rate // COLUMN_RATE
                pooled = parts.reshape(-1, 2 * pool) @ np.full(2 * pool, 1 / pool, np.float32)
                grid.put(band.rows, gps, pooled.reshape(*parts.shape[:2], -1))
        return grid.result()


@dataclass(frozen=True)
class Matched:
    energies: np.ndarray  # (template, column): the highest in each column
    series: np.ndarray  # (template, sample) at SNR_RATE: the complex SNR over the square root of 2
    sensitivity: np.ndarray  # (second,): the log of the templates' geometric mean optimal SNR


class TemplateBank:
    """Matched filters. Each template is whitened with the spectrum that whitened the data."""

    def __init__(self, templates: np.ndarray, sample_rate: int) -> None:
        """``templates`` is (template, frequency) on a frame's frequencies, with the merger at time 0."""
        frequencies = frame_frequencies(sample_rate)[: FRAME * SNR_RATE]
        taper = ramp(frequencies, SNR_RATE, 0.9 * SNR_RATE)
        self._conjugates = (templates[:, : len(frequencies)].conj() * taper).astype(np.complex64)
        self._sample_rate = sample_rate

    def match(self, white: Whitened, start: int, end: int) -> Matched:
        count = len(self._conjugates)
        energies = _Grid(count, start, end, COLUMN_RATE, np.float32)
        series = _Grid(count, start, end, SNR_RATE, np.complex64)
        sensitivity = np.empty(end - start, np.float32)
        response = None
        for gps, spectra in frame_spectra(white.data, white.start, self._sample_rate, start, end):
            if white.response_at(gps) is not response:
                response = white.response_at(gps)
                bands, log_sigma = self._whitened(response)
            sensitivity[max(gps - start, 0) :][: HOP * len(spectra)] = log_sigma
            for band in bands:
                output = band.filter(spectra)
                series.put(band.rows, gps, output)
                peak = np.abs(output)
                while peak.shape[-1] > FRAME * COLUMN_RATE:
                    peak = np.maximum(peak[..., ::2], peak[..., 1::2])
                energies.put(band.rows, gps, peak**2)
        return Matched(energies.result(), series.result(), sensitivity)

    def _whitened(self, response: np.ndarray) -> tuple[list[_Band], float]:
        weights = self._conjugates * response[: self._conjugates.shape[1]]
        log_sigma = float(np.log(np.linalg.norm(weights, axis=1)).mean())
        weights = _unit_norm(weights, self._sample_rate)
        pairs = [slice(first, first + 2) for first in range(0, len(weights), 2)]
        return [
            _Band(rows, [0] * len(weights[rows]), list(weights[rows]), SNR_RATE) for rows in pairs
        ], log_sigma


def squash(energies: np.ndarray) -> np.ndarray:
    """Compress energies in place: nearly linear in noise, logarithmic in loud transients."""
    energies *= np.float32(1 / 8)
    energies += np.float32(1)
    np.log(energies, out=energies)
    energies *= np.float32(4)
    return energies
