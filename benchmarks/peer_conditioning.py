"""The peer's strain conditioning: PyCBC's high-pass filter, autogating and spectrum estimate."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pycbc.filter
import pycbc.psd
import scipy.fft
import scipy.signal
from pycbc.strain.strain import detect_loud_glitches, gate_data
from pycbc.types import TimeSeries

from benchmarks.peer_bank import LOW_FREQUENCY, SAMPLE_RATE
from o2search.strain.stretches import Stretch

EDGE = 4  # seconds lost at each end of a segment
FRAME = 32  # seconds in one matched-filter transform
BLOCK = 980  # at most this many seconds share a spectrum; with margins, the gating's FFT stays at 2**20
MARGIN = 20  # seconds on each side of a block, for the filters and the local variance to settle
HIGH_PASS = 15.0
PSD_SEGMENT = 4
FILTER_LENGTH = 4
GATE_THRESHOLD = 100.0  # whitened amplitude; signals reach it only above an SNR of 300 in one detector
GATE_HALF_WIDTH, GATE_TAPER = 0.125, 0.25


@dataclass(frozen=True)
class Block:
    """Strain that shares one spectrum. Times are in seconds after the start of the segment."""

    start: int
    end: int
    overwhitened: np.ndarray  # from ``start - MARGIN`` to ``end + MARGIN``
    inverse_psd: np.ndarray  # on the frequencies of a frame
    padding: tuple[int, int]  # seconds of each margin that lie outside the segment
    gates: np.ndarray

    def samples(self, time: float, count: int) -> np.ndarray:
        first = round((time - self.start + MARGIN) * SAMPLE_RATE)
        inside = self.overwhitened[first : first + count]
        return np.pad(inside, (0, count - len(inside)))


def blocks(stretch: Stretch) -> Iterator[Block]:
    """Cover all but the edges of a stretch, which is one segment."""
    duration = stretch.end - stretch.start
    count = -(-(duration - 2 * EDGE) // BLOCK)
    for start, end in pairwise(np.linspace(EDGE, duration - EDGE, count + 1).astype(int).tolist()):
        first, last = max(start - MARGIN, 0), min(end + MARGIN, duration)
        strain = _high_passed(stretch, first, last)
        gates = _gate(strain)
        inverse_psd = _inverse_psd(strain)
        padding = first - start + MARGIN, end + MARGIN - last
        padded = np.pad(strain.numpy(), np.multiply(padding, SAMPLE_RATE))
        yield Block(start, end, apply_response(padded, inverse_psd), inverse_psd, padding, gates)


def apply_response(series: np.ndarray, response: np.ndarray) -> np.ndarray:
    """Filter a series of any length by a response given on the frequencies of a frame."""
    kernel = scipy.fft.fftshift(scipy.fft.irfft(response))[1:]
    return scipy.signal.oaconvolve(series, kernel, "same")


def _high_passed(stretch: Stretch, first: int, last: int) -> TimeSeries:
    samples = stretch.read(stretch.start + first, stretch.start + last)
    strain = TimeSeries(samples, delta_t=1 / stretch.sample_rate, epoch=first)
    strain = pycbc.filter.resample_to_delta_t(pycbc.filter.highpass(strain, HIGH_PASS), 1 / SAMPLE_RATE)
    # An abrupt end would ring in the whitening filter.
    return gate_data(strain, [(first, 0.125, 1.0), (last, 0.125, 1.0)])


def _gate(strain: TimeSeries) -> np.ndarray:
    """Zero the loudest glitches in place, and return their times."""
    times = detect_loud_glitches(
        strain, low_freq_cutoff=LOW_FREQUENCY, threshold=GATE_THRESHOLD, cluster_window=0.5, corrupt_time=2
    )
    gate_data(strain, [(time, GATE_HALF_WIDTH, GATE_TAPER) for time in times])
    return np.array([float(time) for time in times])


def _inverse_psd(strain: TimeSeries) -> np.ndarray:
    length = PSD_SEGMENT * SAMPLE_RATE
    psd = pycbc.psd.welch(strain, seg_len=length, seg_stride=length // 2, avg_method="median")
    psd = pycbc.psd.inverse_spectrum_truncation(
        pycbc.psd.interpolate(psd, 1 / FRAME),
        FILTER_LENGTH * SAMPLE_RATE,
        low_frequency_cutoff=HIGH_PASS + 3,
        trunc_method="hann",
    )
    return (1 / psd.numpy()).astype(np.float32)
