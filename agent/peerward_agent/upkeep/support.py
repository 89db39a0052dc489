"""What someone outside the hospital needs to find a fault, and nothing about a patient.

Each part lists what it takes, so that a new field stays out until someone has looked at it.
"""

import json
import os
import platform
import shutil
import zipfile
from collections.abc import Callable, Mapping
from contextlib import closing
from importlib import metadata
from pathlib import Path
from typing import Any

from peerward_agent import logs
from peerward_agent.control import requests
from peerward_agent.files import replacing
from peerward_agent.places import DATABASE, require_site
from peerward_agent.progress import Progress
from peerward_agent.store.database import FORMAT, Database
from peerward_protocol.messages import VERSION

Ask = Callable[[requests.Request], Any]

_SETTINGS = "name listen advertise proxy bandwidth minimum_patients policy addresses paused removed"
_PACS = "retrieval has_secret unencrypted connections rate hours patience"
_SITE = "name id running listen bytes_sent bytes_received"
_PEER = "name id online addresses complaint"
_STUDY = (
    "name id state closure proposer decision round rounds rounds_done model_id waiting_for"
    " participation settings"
)
_DOCTOR = "running listen addresses proxy bandwidth warnings peers ok"


def write_bundle(home: Path, out: Path, ask: Ask, progress: Progress) -> list[str]:
    """The names of the files in it. A part that fails says where, since a fault is expected."""
    parts: dict[str, Callable[[], Any]] = {
        "versions": _versions,
        "hardware": lambda: _hardware(home),
        "gpu": _gpu,
        "settings": lambda: _settings(home),
        "pacs": lambda: _pacs(home),
        "status": lambda: _status(ask),
        "doctor": lambda: _only(_DOCTOR, ask(requests.Doctor())),
    }
    with replacing(out) as draft, zipfile.ZipFile(draft, "w", zipfile.ZIP_DEFLATED) as bundle:
        for done, (name, gather) in enumerate(parts.items()):
            progress("Gathering the bundle", done, len(parts))
            try:
                found = gather()
            except Exception as error:
                found = {"failed": logs.shareable_error(error)}
            bundle.writestr(f"{name}.json", json.dumps(found, indent=2, ensure_ascii=False))
        for log in sorted((home / logs.FOLDER).glob(f"{logs.SHAREABLE}*")):
            bundle.write(log, log.name)
        return bundle.namelist()


def _only(keys: str, found: Mapping[str, Any]) -> dict[str, Any]:
    return {key: found[key] for key in keys.split()}


def _versions() -> dict[str, Any]:
    packages = sorted((each.name, each.version) for each in metadata.distributions())
    return {
        "peerward": metadata.version("peerward"),
        "protocol": VERSION,
        "home_format": FORMAT,
        "python": platform.python_version(),
        "system": platform.platform(),
        "packages": dict(packages),
    }


def _hardware(home: Path) -> dict[str, Any]:
    import psutil

    memory = psutil.virtual_memory()
    return {
        "machine": platform.machine(),
        "cores": os.cpu_count(),
        "memory_bytes": memory.total,
        "free_memory_bytes": memory.available,
        "free_disk_bytes": shutil.disk_usage(home).free if home.exists() else None,
    }


def _gpu() -> dict[str, Any]:
    import torch

    from peerward_agent.learning.hardware import find_hardware

    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    return {
        "trains_on": str(find_hardware().device),
        "precision": str(find_hardware().precision),
        "instructions": torch.backends.cpu.get_cpu_capability(),
        "cuda": torch.version.cuda,
        "cards": [{"name": card.name, "memory_bytes": card.total_memory} for card in cards],
    }


def _settings(home: Path) -> dict[str, Any]:
    with closing(Database(require_site(home) / DATABASE)) as db:
        return _only(_SETTINGS, db.config.model_dump(mode="json"))


def _pacs(home: Path) -> list[dict[str, Any]]:
    from peerward_agent.imaging.pacs.archive import list_archives

    return [_only(_PACS, each.shown()) | {"tls": each.has_tls} for each in list_archives(home)]


def _status(ask: Ask) -> dict[str, Any]:
    site = ask(requests.Status())
    return _only(_SITE, site) | {
        "peers": [_only(_PEER, peer) for peer in site["peers"]],
        "studies": [
            _only(_STUDY, ask(requests.Show(study=study["id"], last=0)))
            for study in site["studies"]
        ],
    }
