"""Where a backup or a support bundle goes."""

from datetime import datetime
from pathlib import Path

from peerward_protocol.errors import InputError


def new_zip_file(out: Path, kind: str) -> Path:
    out = out.expanduser().absolute()
    if out.is_dir():
        out /= f"peerward-{kind}-{datetime.now():%Y%m%d-%H%M%S}.zip"
    if out.exists():
        raise InputError(f"{out} exists already. Choose another name with --out.")
    if not out.parent.is_dir():
        raise InputError(f"There is no folder {out.parent}. Make it, or choose another --out.")
    return out
