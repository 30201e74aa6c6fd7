"""The data of an evaluation: one stretch of noise, and the same noise with signals in it."""

from dataclasses import dataclass

import numpy as np

from o2search.errors import O2SearchError
from o2search.simulation.injections import Injections, InverseAsd, draw_injections, injection_times
from o2search.simulation.mock import MockRun, with_injections
from o2search.strain.source import StrainSource

SPACING = 32.0  # seconds between injections: too sparse to bias the spectrum


@dataclass(frozen=True)
class Trial:
    noise: list[StrainSource]
    injected: list[StrainSource]  # covers only as much time as the injections need
    injections: Injections
    too_faint: np.ndarray  # distances of the sources that were counted as missed without being injected


def make_trial(
    sources: list[StrainSource],
    segments: list[tuple[float, float]],
    ifos: tuple[str, ...],
    inverse_asd: InverseAsd,
    mass: str,
    count: int,
    seed: int,
    snr_range: tuple[float, float] | None = None,
) -> Trial:
    """Put up to ``count`` signals into the first of the segments."""
    rng = np.random.default_rng([seed, count])
    times = injection_times(rng, segments, SPACING)[:count]
    if not len(times):
        raise O2SearchError(f"no segment is long enough for an injection, which takes {SPACING + 8:.0f} s")
    injections, too_faint = draw_injections(rng, mass, times, ifos, inverse_asd, snr_range)
    needed = [source for source in sources if source.start < times[-1] + SPACING]
    return Trial(sources, with_injections(needed, injections), injections, too_faint)


def mock_trial(run: MockRun, mass: str, count: int, snr_range: tuple[float, float] | None = None) -> Trial:
    return make_trial(
        run.sources(), list(run.segments), run.ifos, run.inverse_asd, mass, count, run.seed, snr_range
    )
