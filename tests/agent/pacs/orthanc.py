"""A real PACS for tests. Orthanc binds every interface, so it runs only in our own namespace."""

import json
import shutil
import socket
import subprocess
from contextlib import closing, contextmanager, suppress
from pathlib import Path

import requests

from peerward_agent.imaging.pacs.archive import Archive, add_archive
from tests import namespaces
from tests.agent.imaging.encodings import as_bytes
from tests.sites import eventually

PLUGIN = Path("/usr/share/orthanc/plugins/libOrthancDicomWeb.so")
WAYS = "get", "move", "web"


def obstacle():
    if not shutil.which("Orthanc") or not PLUGIN.exists():
        return "not installed: orthanc, orthanc-dicomweb"
    return namespaces.obstacle()


@contextmanager
def private_loopback():
    with closing(namespaces.Namespace()) as namespace, namespace.entered():
        yield


def free_ports(count):
    sockets = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [one.getsockname()[1] for one in sockets]
    for one in sockets:
        one.close()
    return ports


class Orthanc:
    def __init__(self, folder, **settings):
        assert [name for _, name in socket.if_nameindex()] == ["lo"], "see private_loopback"
        self.folder, self.process = folder, None
        self.dicom, self.web, self.receiver = free_ports(3)
        self.http = requests.Session()
        self.http.trust_env = False
        self.settings = {
            "StorageDirectory": str(folder / "storage"),
            "IndexDirectory": str(folder / "storage"),
            "Plugins": [str(PLUGIN)],
            "HttpPort": self.web,
            "DicomPort": self.dicom,
            "DicomAet": "ARCHIVE",
            "DicomCheckCalledAet": True,
            "DicomModalities": {"peerward": ["PEERWARD", "127.0.0.1", self.receiver]},
            "DicomAssociationCloseDelay": 0,
            "SyncStorageArea": False,
            "SaveJobs": False,
            "HttpThreadsCount": 8,
        } | settings

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    @property
    def base(self):
        return f"http://127.0.0.1:{self.web}"

    def start(self):
        self.folder.mkdir(exist_ok=True)
        (self.folder / "orthanc.json").write_text(json.dumps(self.settings))
        with (self.folder / "orthanc.log").open("ab") as log:
            self.process = subprocess.Popen(["Orthanc", self.folder / "orthanc.json"], stderr=log)

        def answers():
            assert self.process.poll() is None, (self.folder / "orthanc.log").read_text()
            with suppress(OSError), socket.create_connection(("127.0.0.1", self.web)):
                return True

        eventually(answers)

    def kill(self):
        self.process.kill()
        self.process.wait()
        self.http.close()

    def load(self, images):
        for image in images:
            data = image if isinstance(image, bytes) else as_bytes(image)
            self.http.post(f"{self.base}/instances", data).raise_for_status()

    def get(self, path):
        answer = self.http.get(f"{self.base}/{path}")
        answer.raise_for_status()
        return answer

    def address(self, way):
        return (
            f"{self.base}/dicom-web" if way == "web" else f"dicom://ARCHIVE@127.0.0.1:{self.dicom}"
        )

    def known_to(self, home, way, **options):
        """Add it to a site under the name `way`, and give the file that jobs take."""
        listen = f"127.0.0.1:{self.receiver}" if way == "move" else None
        given = {"name": way, "url": self.address(way), "listen": listen} | options
        return add_archive(home, Archive.checked(**given), replace=True)
