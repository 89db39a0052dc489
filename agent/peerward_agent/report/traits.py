"""What is known of a case besides its labels, sorted into the groups that a report shows."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from peerward_agent.imaging.cases import Case
from peerward_agent.imaging.header import parse_age, parse_view
from peerward_agent.imaging.names import plain, printable
from peerward_protocol.aggregates import AGE_BANDS, TRAITS, UNKNOWN, Trait

Traits = dict[Trait, NDArray[np.str_]]

_SEXES = {"f": "female", "female": "female", "m": "male", "male": "male"}
_SEXES |= {"o": "other", "other": "other"}


def traits_of(cases: Sequence[Case]) -> Traits:
    """Each case's group, for the traits that any case has."""
    groups = {
        trait: [_group(trait, case.columns.get(trait, "")) for case in cases] for trait in TRAITS
    }
    return {
        trait: np.array([name or UNKNOWN for name in names])
        for trait, names in groups.items()
        if any(names)
    }


def _group(trait: Trait, text: str) -> str:
    if not text:
        return ""
    match trait:
        case "sex":
            return _SEXES.get(plain(text), "")
        case "age":
            years = parse_age(text)
            return "" if years is None else AGE_BANDS[max(a for a in AGE_BANDS if a <= years)]
        case "view":
            return parse_view(text)
        case "scanner":
            return printable(text).strip()[:64].strip()
