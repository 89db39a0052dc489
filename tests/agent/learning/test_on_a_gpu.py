import pytest
import torch

from tests.sites import eventually, study_file


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA card")
@pytest.mark.parametrize("rate", [1e-3, 1e-4])
def test_a_gpu_site_and_a_processor_site_agree(sites, tables, tmp_path, monkeypatch, rate):
    north = sites.first("north")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    south = sites.joined(north, "south")
    study = study_file(tmp_path, training={"learning_rate": rate})
    north("study", "propose", study, "--data", tables[0], "--yes")
    south("study", "approve", "tiny", "--data", tables[1], "--yes")
    eventually(lambda: {north.study()["state"], south.study()["state"]} == {"done"})
    assert north.study()["model_id"] == south.study()["model_id"]
