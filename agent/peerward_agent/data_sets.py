"""The data that the operator has described in the window, by name."""

import json
from pathlib import Path, PureWindowsPath
from typing import Any

from peerward_agent.files import replacing
from peerward_agent.places import pacs_folder
from peerward_protocol.errors import PeerwardError

DataSets = dict[str, dict[str, Any]]
"""Each is a `DataSource`, as JSON."""

FILE = "data-sets.json"


def read_data_sets(home: Path) -> DataSets:
    try:
        found: DataSets = json.loads((home / FILE).read_bytes())
    except FileNotFoundError:
        return {}
    except ValueError as error:
        raise PeerwardError(
            f"{home / FILE} is damaged. Delete it, and add the data again."
        ) from error
    for source in found.values():
        if source.get("pacs"):  # the home may have moved since, even from another system
            source["pacs"] = str(pacs_folder(home) / PureWindowsPath(source["pacs"]).name)
    return found


def write_data_sets(home: Path, data_sets: DataSets) -> None:
    with replacing(home / FILE, private=True) as path:
        path.write_text(json.dumps(data_sets, indent=2), encoding="utf-8")
