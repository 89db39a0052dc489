"""Fails if Peerward needs a package whose licence conflicts with Apache-2.0, or is unknown.

Run it where Peerward is installed. It reads what packages declare, and not the files they bundle.
"""

import json
import re
import subprocess
import sys
from fnmatch import fnmatch
from importlib import metadata

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

PERMISSIVE = re.compile(
    r"(0BSD|BSD(-[23]-Clause)?|MIT(-0|-CMU)?|ISC|ISC License \(ISCL\)|Zlib|CC0-1\.0|BSL-1\.0|HPND"
    r"|Apache([- ]2\.0( WITH LLVM-exception)?| Software)|PSF-2\.0|Python Software Foundation"
    r"|Unlicense|Public Domain)( License)?"
)
# Used unchanged, as packages of their own, these put no terms on Peerward's code.
EXCEPTIONS = {
    "certifi": r"MPL.2\.0",
    "tqdm": r"MPL.2\.0",
    "zeroconf": r"LGPL",
    "pyside6-essentials": r"LGPL",
    "shiboken6": r"LGPL",
    # Not free software. PyTorch's CUDA build needs them, and its CPU build does not.
    "nvidia-*": r"Proprietary",
    "cuda-toolkit": r"Proprietary|UNKNOWN",
}


def needed_by(requirement: Requirement, seen: set[tuple[str, str]]) -> set[str]:
    """Its name, and those of all that it needs on this platform."""
    names = {name := canonicalize_name(requirement.name)}
    for extra in {"", *requirement.extras}:
        if (name, extra) not in seen:
            seen.add((name, extra))
            for each in map(Requirement, metadata.requires(name) or ()):
                if each.marker is None or each.marker.evaluate({"extra": extra}):
                    names |= needed_by(each, seen)
    return set(names)


def verdict(name: str, licence: str) -> str:
    if all(PERMISSIVE.fullmatch(part) for part in re.split(r" AND | OR |; ", licence)):
        return "permissive"
    expected = (said for pattern, said in EXCEPTIONS.items() if fnmatch(name, pattern))
    return "exception" if any(re.search(said, licence) for said in expected) else "REFUSED"


def main(requirement: str = "peerward") -> int:
    command = [sys.executable, "-m", "piplicenses", "--with-system", "--format", "json"]
    listed = json.loads(subprocess.check_output(command))
    licences = {str(canonicalize_name(each["Name"])): each["License"] for each in listed}
    verdicts = {
        name: verdict(name, licences[name]) for name in needed_by(Requirement(requirement), set())
    }
    for name, found in sorted(verdicts.items()):
        if found != "permissive":
            print(f"{found}: {name}: {licences[name]}")
    refused = list(verdicts.values()).count("REFUSED")
    print(f"{requirement}: {len(verdicts)} packages, {refused} refused.")
    return 1 if refused else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
