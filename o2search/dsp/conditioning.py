"""From raw strain to a whitened, gated series: the one path of training, evaluation and the scan."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.ndimage import median_filter, uniform_filter1d

from o2search.dsp.frames import FRAME, apply_filter, frame_frequencies, ramp
from o2search.dsp.spectrum import LOW_FREQUENCY, TOP_OF_BAND, estimate_psd, whitening_response

EDGE_LOSS = 4  # seconds at each end of a segment that are not searched
MIN_DURATION = 2 * EDGE_LOSS + 2

# One spectrum whitens each block. Blocks are centred on multiples of their length, so a chunk
# boundary lies in the middle of a block that the chunks on both sides whiten alike.
BLOCK = 256
CONTEXT = BLOCK // 2 + 4  # seconds beyond a chunk that this needs

GATE_SNR = 400.0  # a transient above this is louder than any merger in these detectors
_REMNANT_SNR = 30.0  # beside a gate, this much is more of the same glitch
_TAPER = 1  # seconds faded at each end of the raw strain
_BINS = 8  # a second, in which energy is summed
_DRIFT_WINDOW = 24  # seconds


def block_of(gps: int) -> int:
    return (gps + BLOCK // 2) // BLOCK


@dataclass(frozen=True)
class Whitened:
    """Strain whose noise, within the band, has the spectrum of a unit-variance white series."""

    data: np.ndarray
    start: int
    sample_rate: int
    responses: dict[int, np.ndarray]  # by block: the whitening gain on a frame's frequencies
    gates: list[tuple[float, float]]

    @property
    def end(self) -> int:
        return self.start + len(self.data) // self.sample_rate

    def response_at(self, gps: int) -> np.ndarray:
        return self.responses[block_of(min(max(gps, self.start), self.end - 1))]


@cache
def _band_pass(sample_rate: int) -> np.ndarray:
    frequencies = frame_frequencies(sample_rate)
    top = ramp(frequencies, sample_rate / 2, (TOP_OF_BAND + 0.03) * sample_rate / 2)
    return (ramp(frequencies, LOW_FREQUENCY - 6, LOW_FREQUENCY - 2) * top).astype(np.float32)


def _fade_ends(series: np.ndarray, sample_rate: int, low: float, high: float) -> None:
    fade = ramp(np.arange(round(high * sample_rate)) / sample_rate, low, high)
    series[: len(fade)] *= fade
    series[-len(fade) :] *= fade[::-1]


def resample(strain: np.ndarray, start: int, sample_rate: int, new_rate: int) -> np.ndarray:
    """Band-pass and downsample float32 strain, fading its first and last second."""
    length = _TAPER * sample_rate
    ends = strain[:length].copy(), strain[-length:].copy()
    _fade_ends(strain, sample_rate, 0, _TAPER)  # in place and then undone, to spare a copy of it all
    resampled = apply_filter(strain, start, sample_rate, lambda _: _band_pass(new_rate))
    strain[:length], strain[-length:] = ends
    return resampled


class Whitener:
    """Measures the spectra of one unbroken segment of resampled strain, and whitens it."""

    def __init__(self, strain: np.ndarray, start: int, sample_rate: int) -> None:
        self._strain, self._start, self._rate = strain, start, sample_rate
        self._end = start + len(strain) // sample_rate
        blocks = range(block_of(start), block_of(self._end - 1) + 1)
        self.responses = {block: self._measure(block) for block in blocks}

    def _measure(self, block: int) -> np.ndarray:
        first, last = self._start + _TAPER, self._end - _TAPER
        # A block cut short by the segment's edge borrows from its neighbour, up to half a block.
        begin = max(first, min(block * BLOCK - BLOCK // 2, last - BLOCK // 2))
        finish = min(last, max(block * BLOCK + BLOCK // 2, first + BLOCK // 2))
        strain = self._strain[(begin - self._start) * self._rate : (finish - self._start) * self._rate]
        return whitening_response(estimate_psd(strain, self._rate), self._rate)

    def whiten(self, added: np.ndarray | None = None) -> Whitened:
        """Whiten, correct for drift and gate.

        ``added`` holds simulated transients. They take no part in measuring the noise, so training
        can pack them far more densely than nature does.
        """
        strain, white = self._strain, self._filter(self._strain)
        drift = self._drift(white)
        if added is not None:
            strain = strain + added
            white += self._filter(added)
        gates: list[tuple[float, float]] = []
        # A glitch rings through the whitening filter, so it is cut from the strain and whitened again.
        for _ in range(4):
            found = self._loud_spans(white, gates)
            if not found:
                break
            gates += found
            strain = self._gate(strain.copy(), found)
            white = self._gate(self._filter(strain), gates)
        white.reshape(len(drift), -1)[:] /= drift[:, None]
        return Whitened(white, self._start, self._rate, self.responses, sorted(gates))

    def response_at(self, gps: int) -> np.ndarray:
        return self.responses[block_of(max(gps, self._start))]

    def _filter(self, strain: np.ndarray) -> np.ndarray:
        white = apply_filter(strain, self._start, self._rate, self.response_at)
        _fade_ends(white, self._rate, 1.5 * _TAPER, 2 * _TAPER)
        return white

    def _energy(self, series: np.ndarray, bins_per_second: int) -> np.ndarray:
        binned = series.reshape((self._end - self._start) * bins_per_second, -1)
        return np.einsum("ij,ij->i", binned, binned)

    def _drift(self, white: np.ndarray) -> np.ndarray:
        """The noise's amplitude, each quarter second, in the band that carries a chirp's SNR."""
        frequencies = frame_frequencies(512)
        chirp = (np.maximum(frequencies, 1) ** (-7 / 6) * ramp(frequencies, 256, 200)).astype(np.float32)
        weights = {}
        for block, response in self.responses.items():
            weight = chirp * response[: len(chirp)]
            weights[block] = weight / np.sqrt(np.sum(weight**2) / (FRAME * self._rate / 2) * 512 / 4)
        weighted = apply_filter(
            white, self._start, self._rate, lambda gps: weights[block_of(max(gps, self._start))]
        )
        faded = 2 * _TAPER * 4
        power = self._energy(weighted, 4)[faded:-faded].astype(float)
        steady = power <= 2 * median_filter(power, min(33, len(power)), mode="mirror")
        total, count = (
            uniform_filter1d(series, 4 * _DRIFT_WINDOW + 1, mode="constant")
            for series in (power * steady, steady.astype(float))
        )
        variance = np.maximum(total / np.maximum(count, 1e-9), 0.25)
        return np.pad(np.sqrt(variance), faded, mode="edge").astype(np.float32)

    def _loud_spans(self, white: np.ndarray, gates: list[tuple[float, float]]) -> list[tuple[float, float]]:
        energy, spans = self._energy(white, _BINS), []
        limit = np.full(len(energy), GATE_SNR**2)
        for begin, finish in gates:
            first, last = (round((gps - self._start) * _BINS) for gps in (begin - 0.5, finish + 0.5))
            limit[max(first, 0) : last] = _REMNANT_SNR**2
        while energy[peak := int((energy * (energy > limit)).argmax())] > limit[peak]:
            level = max(0.02 * energy[peak], _REMNANT_SNR**2)
            first, last = peak, peak + 1
            while first > 0 and energy[first - 1] > level:
                first -= 1
            while last < len(energy) and energy[last] > level:
                last += 1
            spans.append((self._start + (first - 0.5) / _BINS, self._start + (last + 0.5) / _BINS))
            energy[max(first - 2 * _BINS, 0) : last + 2 * _BINS] = 0  # perhaps only its ringing
        return spans

    def _gate(self, series: np.ndarray, gates: list[tuple[float, float]]) -> np.ndarray:
        fade = 0.25
        for begin, finish in gates:
            first = max(round((begin - fade - self._start) * self._rate), 0)
            last = min(round((finish + fade - self._start) * self._rate), len(series))
            times = self._start + np.arange(first, last) / self._rate
            series[first:last] *= ramp(times, begin, begin - fade) + ramp(times, finish, finish + fade)
        return series


def condition(strain: np.ndarray, start: int, sample_rate: int, new_rate: int) -> Whitened:
    """Whiten one unbroken segment of scaled float32 strain at ``new_rate``."""
    return Whitener(resample(strain, start, sample_rate, new_rate), start, new_rate).whiten()
