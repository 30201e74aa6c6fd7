"""From what the user asked for to the weights that will run."""

import logging
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from o2search.detectors import ifos_of, parse_pair
from o2search.errors import O2SearchError
from o2search.masses import MASS_NAMES
from o2search.models.base import Model
from o2search.models.registry import MODELS, SHIPPED, shipped_folder
from o2search.models.stored import CARD, read_card
from o2search.workdir import Workdir

log = logging.getLogger(__name__)


def find_weights(text: str, workdir: Workdir) -> Path:
    """A model's folder, from its path, the name it was trained under, or a shipped folder's name."""
    path = Path(text).expanduser()
    for folder in (path, workdir.models / text, SHIPPED / text, *([path.parent] * path.is_file())):
        if (folder / CARD).is_file():
            return folder.absolute()
    if (workdir.models / text / "run.json").is_file():
        raise O2SearchError(f"{text} has not finished training; run its `o2search train` command again")
    trained = sorted(card.parent.name for card in workdir.models.glob(f"*/{CARD}"))
    raise O2SearchError(
        f"there is no model {text!r}; give a model's folder, or one of {', '.join([*MODELS, *trained])}"
    )


def parse_masses(masses: Sequence[str]) -> list[str]:
    names = [mass.lower() for mass in masses]
    if unknown := set(names) - {*MASS_NAMES, "all"}:
        raise O2SearchError(
            f"there is no mass range {min(unknown)!r}; choose from {', '.join(MASS_NAMES)} or all"
        )
    return [mass for mass in MASS_NAMES if mass in names or "all" in names]


def choose_weights(
    models: Sequence[str], masses: Sequence[str], pairs: Sequence[str], workdir: Workdir
) -> list[Path]:
    """The folder of each model to run. Trained weights bring their own pair and mass as defaults."""
    wanted_masses, wanted_pairs = parse_masses(masses), list(dict.fromkeys(map(parse_pair, pairs)))
    folders = []
    for text in models or MODELS:
        if text.lower() in MODELS:
            found = _shipped(MODELS[text.lower()], wanted_masses or ["high"], wanted_pairs or ["L1-H1"])
            if models and not found:
                covered = " and ".join(MODELS[text.lower()].mass_ranges)
                detectors = "" if MODELS[text.lower()].single_detectors else ", on a pair of detectors"
                raise O2SearchError(f"{text} searches only {covered} masses{detectors}")
            folders += found
        else:
            folders.append(_trained(find_weights(text, workdir), wanted_masses, wanted_pairs))
    cards = [read_card(folder) for folder in folders]
    if uncovered := [mass for mass in wanted_masses if all(card["mass"] != mass for card in cards)]:
        message = f"no chosen model searches {' or '.join(uncovered)} masses"
        if not folders:
            raise O2SearchError(message)
        log.warning(message)
    return list(dict.fromkeys(folders))


def _shipped(model: type[Model], masses: list[str], pairs: list[str]) -> list[Path]:
    folders = []
    for mass, pair in product(masses, pairs):
        if mass in model.mass_ranges and (model.single_detectors or len(ifos_of(pair)) == 2):
            folders.append(shipped_folder(model.name, mass, pair))
            if not (folders[-1] / CARD).is_file():
                raise O2SearchError(
                    f"no {model.name} weights for {mass} masses on {pair} are shipped. Train them with\n"
                    f"  o2search train --model {model.name} --pair {pair} --mass {mass} --simulated\n"
                    f"and scan with --model {folders[-1].name}-simulated"
                )
    return folders


def _trained(folder: Path, masses: list[str], pairs: list[str]) -> Path:
    card = read_card(folder)
    if "thresholds" not in card:
        raise O2SearchError(
            f"{folder} has no threshold yet; run its `o2search train` command again to finish"
        )
    if card["mass"] not in (masses or [card["mass"]]) or card["pair"] not in (pairs or [card["pair"]]):
        raise O2SearchError(f"{folder} was trained for {card['mass']} masses on {card['pair']}")
    return folder
