"""When two things that people typed mean the same."""

import re
import unicodedata

DOTTED_UID = re.compile(r"\d+(\.\d+){2,}")
"""Tells a UID from a file's name or an accession number."""


def plain(text: str) -> str:
    """Without letter case, stray spaces, or a choice of how to encode an accent."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def word(text: str) -> str:
    """Also without separators, so that "Pleural_Effusion" is "pleural effusion".

    Signs stay: "covid+" is not "covid-", and "-1" is not "1".
    """
    text = plain(text).replace("\N{MINUS SIGN}", "-").removesuffix(".")
    text = re.sub(r"^([+-]?\d+)[.,]0+(e[+-]?0+)?$", r"\1", text)
    return re.sub(r"[ _]+|(?<=\w)-(?=[^\W\d])|(?<=[^\W\d])-(?=\w)", "", text)


def loose_id(text: str) -> str:
    """An id as it is after a spreadsheet has taken it for a number: "007" and "7.0" are "7"."""
    text = plain(text)
    number = re.fullmatch(r"0*(\d+)(?:\.0)?", text)
    return number[1] if number else text


def printable(text: str) -> str:
    """Safe to print and to store, whatever bytes a file's name or a cell held."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def natural(text: str) -> list[str]:
    """A sort key under which "slice2" comes before "slice10"."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", text)]
