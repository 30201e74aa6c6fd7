"""Glitch families, drawn as they look after whitening, at the rates that Gravity Spy counted in O2."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy.fft

from o2search.dsp.frames import ramp
from o2search.errors import O2SearchError

DURATION = 8  # seconds; a glitch is centred in these
Rng = np.random.Generator


def _log_uniform(rng: Rng, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def _pulse(rng: Rng, times: np.ndarray, peak: float, width: float, at: float = 0.0) -> np.ndarray:
    """A pulse whose spectrum is a Gaussian in log frequency, slightly dispersed."""
    frequencies = np.arange(1, len(times) // 2 + 1) / DURATION
    log_ratio = np.log(frequencies / peak)
    delay = at - times[0] + rng.normal(0, 0.2 / peak) * (log_ratio - 1)
    phase = rng.uniform(0, 2 * np.pi) - 2 * np.pi * frequencies * delay
    pulse = scipy.fft.irfft(np.append(0, np.exp(-0.5 * (log_ratio / width) ** 2 + 1j * phase)))
    return pulse / np.linalg.norm(pulse)


def _tone(rng: Rng, times: np.ndarray, frequency: np.ndarray | float, envelope: np.ndarray) -> np.ndarray:
    step = times[1] - times[0]
    cycles = np.cumsum(np.broadcast_to(frequency, times.shape)) * step
    return envelope * (frequency < 0.48 / step) * np.cos(2 * np.pi * (cycles + rng.uniform()))


def _bell(times: np.ndarray, width: float, at: float = 0.0) -> np.ndarray:
    return np.exp(-0.5 * np.minimum(((times - at) / width) ** 2, 100))


def _blip(rng: Rng, times: np.ndarray) -> np.ndarray:
    return _pulse(rng, times, _log_uniform(rng, 55, 350), rng.uniform(0.3, 0.9))


def _tomte(rng: Rng, times: np.ndarray) -> np.ndarray:
    return _pulse(rng, times, rng.uniform(30, 70), rng.uniform(0.25, 0.65))


def _koi_fish(rng: Rng, times: np.ndarray) -> np.ndarray:
    body = _pulse(rng, times, rng.uniform(80, 220), rng.uniform(0.6, 1.1))
    fins = (_pulse(rng, times, rng.uniform(28, 60), 0.3, side * rng.uniform(0.03, 0.12)) for side in (-1, 1))
    return body + rng.uniform(0.1, 0.4) * sum(fins)


def _scattered_light(rng: Rng, times: np.ndarray) -> np.ndarray:
    length, top = rng.uniform(0.8, 3.5), rng.uniform(20, 50)
    arch = np.abs(np.cos(np.pi * times / length))
    envelope = arch**2 * (np.abs(times) < length * rng.choice([0.5, 0.5, 1.5]))
    harmonics = range(1, rng.integers(2, 4))
    return sum(_tone(rng, times, order * top * arch, envelope * 0.35**order) for order in harmonics)  # type: ignore[return-value]


def _whistle(rng: Rng, times: np.ndarray) -> np.ndarray:
    length = _log_uniform(rng, 0.08, 0.8)
    lowest, sweep = _log_uniform(rng, 20, 400), rng.uniform(200, 1200)
    frequency = lowest + sweep * np.abs(times / length) ** rng.uniform(1, 2)
    return _tone(rng, times, frequency, _bell(times, length / 2, rng.normal(0, length / 3)))


def _low_frequency_burst(rng: Rng, times: np.ndarray) -> np.ndarray:
    lumps = [
        _pulse(rng, times, rng.uniform(14, 28), rng.uniform(0.1, 0.35), rng.normal(0, 0.2)) for _ in "ab"
    ]
    return lumps[0] + rng.uniform() * lumps[1]


def _extremely_loud(rng: Rng, times: np.ndarray) -> np.ndarray:
    tail = rng.standard_normal(len(times)) * _bell(times, _log_uniform(rng, 0.02, 0.4), 0.05)
    body = _pulse(rng, times, rng.uniform(60, 250), rng.uniform(0.6, 1.3))
    return body + _log_uniform(rng, 0.003, 0.3) * tail / np.linalg.norm(tail)


def _other(rng: Rng, times: np.ndarray) -> np.ndarray:
    """The rarer classes together: a few sine-Gaussians or repeating blips, close in time."""
    spread, centre = _log_uniform(rng, 0.005, 0.5), _log_uniform(rng, 25, 400)
    widest = _log_uniform(rng, 0.03, 0.9)
    total = np.zeros(len(times))
    for _ in range(rng.integers(1, 5)):
        peak = np.clip(centre * np.exp(rng.normal(0, 0.4)), 22, 450)
        pulse = _pulse(rng, times, peak, widest * rng.uniform(0.5, 1), rng.normal(0, spread))
        total += rng.uniform(0.3, 1) * pulse
    return total


@dataclass(frozen=True)
class Family:
    shape: Callable[[Rng, np.ndarray], np.ndarray]
    per_hour: dict[str, float]  # Virgo has no table, and is given the higher of the two
    min_snr: float
    mean_snr: float

    def rate(self, ifo: str) -> float:
        return self.per_hour.get(ifo, max(self.per_hour.values())) / 3600

    def draw_snr(self, rng: Rng) -> float:
        """From the power law that has the family's lowest and mean SNR."""
        return min(self.min_snr * (1 + rng.pareto(self.mean_snr / (self.mean_snr - self.min_snr))), 3e4)


# Rates and mean SNRs are from the Gravity Spy project's O2 tables (Zenodo 5649212, CC BY 4.0).
FAMILIES = {
    "blip": Family(_blip, {"H1": 2.23, "L1": 2.05}, 7.5, 22.8),
    "tomte": Family(_tomte, {"H1": 0.31, "L1": 0.29}, 7.5, 16.2),
    "koi_fish": Family(_koi_fish, {"H1": 0.81, "L1": 0.84}, 25, 139),
    "scattered_light": Family(_scattered_light, {"H1": 0.71, "L1": 2.69}, 7.5, 16.4),
    "whistle": Family(_whistle, {"H1": 0.21, "L1": 0.39}, 7.5, 9.5),
    "low_frequency_burst": Family(_low_frequency_burst, {"H1": 0.49, "L1": 1.94}, 7.5, 29.9),
    "extremely_loud": Family(_extremely_loud, {"H1": 0.65, "L1": 0.32}, 300, 2416),
    "other": Family(_other, {"H1": 1.46, "L1": 0.76}, 7.5, 22.3),
}
TEST_FAMILY = "koi_fish"  # no shipped network has seen this one
TRAINING_FAMILIES = tuple(name for name in FAMILIES if name != TEST_FAMILY)


@dataclass(frozen=True)
class Glitch:
    family: str
    gps: float
    snr: float
    seed: int

    def strain(self, sample_rate: int, smooth_asd: np.ndarray) -> np.ndarray:
        """``DURATION`` seconds centred on the glitch; ``smooth_asd`` is on their frequencies."""
        times = np.arange(DURATION * sample_rate) / sample_rate - DURATION / 2
        shape = FAMILIES[self.family].shape(np.random.default_rng(self.seed), times)
        spectrum = scipy.fft.rfft((shape * ramp(np.abs(times), 3.5, 2.5)).astype(np.float32))
        spectrum *= ramp(np.arange(len(spectrum), dtype=np.float32) / DURATION, 10, 18)
        spectrum *= self.snr / np.sqrt(4 * np.sum(np.abs(spectrum) ** 2) / DURATION) * sample_rate
        return scipy.fft.irfft(spectrum * smooth_asd.astype(np.float32))


@dataclass(frozen=True)
class GlitchMix:
    """Which families occur, how many times as often as in O2, and at what fraction of O2's SNR."""

    families: tuple[str, ...] = tuple(FAMILIES)
    rate: float = 1.0
    loudness: float = 1.0

    def __post_init__(self) -> None:
        if unknown := set(self.families) - set(FAMILIES):
            raise O2SearchError(f"unknown glitch family {min(unknown)!r}; choose from {', '.join(FAMILIES)}")
        if not 0 <= self.rate <= 1000:
            raise O2SearchError(f"the glitch rate must be from 0 to 1000 times O2's, not {self.rate}")

    def draw(self, rng: Rng, ifo: str, start: float, end: float) -> list[Glitch]:
        return [
            Glitch(
                name,
                rng.uniform(start, end),
                self.loudness * FAMILIES[name].draw_snr(rng),
                int(rng.integers(2**62)),
            )
            for name in self.families
            for _ in range(rng.poisson(self.rate * FAMILIES[name].rate(ifo) * (end - start)))
        ]
