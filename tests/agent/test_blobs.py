from peerward_agent.store.blobs import Blobs
from peerward_protocol.values import digest


def test_an_empty_blob_from_a_peer_can_be_read_and_served(tmp_path):
    blobs, empty = Blobs(tmp_path), digest(b"")
    blobs.write_chunk(empty, 0, b"")
    assert blobs.seal(empty)
    assert (bytes(blobs.read(empty)), blobs.read_chunk(empty, 0)) == (b"", b"")
