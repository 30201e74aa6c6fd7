"""Small helpers for tests that whiten, scan or run the command."""

import subprocess
import sys

import numpy as np

from o2search.dsp.conditioning import condition
from o2search.simulation.glitches import GlitchMix
from o2search.simulation.injections import draw_injections
from o2search.simulation.mock import MOCK_START, MockRun, with_injections
from o2search.store.query import query
from o2search.strain.inventory import find_strain
from o2search.strain.stretches import stretches
from o2search.strain.write import gwosc_file_name, write_gwosc_hdf5
from o2search.units import STRAIN_SCALE

T0 = MOCK_START
NO_GLITCHES = GlitchMix(rate=0)


def command(*arguments, **options):
    line = [sys.executable, "-m", "o2search", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False, **options)


def rows(workdir, sql):
    return query(sql, workdir).rows


def whitened_file(path, sample_rate=1024):
    (source,) = find_strain([path], None).whole()
    (stretch,) = stretches([source], source.ifo)
    return condition(stretch.read(source.start, source.end), source.start, source.sample_rate, sample_rate)


def mock_strain(start, end, mergers=(), *, snr=20, mass="high", rate=1024, seed=0, ifos=("L1", "H1")):
    """Each detector's scaled strain: quiet noise, with a merger at each of the given times."""
    run = MockRun(((start, end),), ifos, seed, rate, glitch_mix=NO_GLITCHES)
    sources = run.sources()
    if len(mergers):
        rng = np.random.default_rng(seed)
        injections, _ = draw_injections(
            rng, mass, np.array(mergers, float), ifos, run.inverse_asd, (snr, snr)
        )
        sources = with_injections(sources, injections)
    return {ifo: stretches(sources, ifo)[0].read(start, end) for ifo in ifos}


def write_files(folder, strain, start, rate=1024, cuts=(), **masks):
    """Write each detector's strain, as one file or cut at the given GPS times."""
    paths = []
    for ifo, series in strain.items():
        edges = [start, *cuts, start + len(series) // rate]
        for begin, end in zip(edges, edges[1:], strict=False):  # noqa: RUF007
            part = series[(begin - start) * rate : (end - start) * rate].astype(float) / STRAIN_SCALE
            paths.append(folder / gwosc_file_name(ifo, begin, end - begin, rate))
            write_gwosc_hdf5(paths[-1], ifo, begin, rate, part, **{"bulk": True} | masks.get(ifo, {}))
    return paths
