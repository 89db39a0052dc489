"""One site as two gloo processes under torchrun, against the same site as one."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from peerward_agent.jobs.requests import TrainRound
from peerward_agent.jobs.train import train_round
from peerward_protocol import codecs
from peerward_protocol.exchange_settings import ExchangeSettings
from tests.agent.learning import teamwork
from tests.agent.learning.studies import plan_of, study
from tests.namespaces import Namespace, obstacle
from tests.sites import ROOT, Sites, has_ended, study_file

# torchrun listens on every interface, so it gets a network with none but loopback.
pytestmark = pytest.mark.skipif(bool(obstacle()), reason=obstacle() or "")
TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]


@pytest.fixture(scope="module")
def alone_on_loopback():
    namespace = Namespace()
    with namespace.entered(), pytest.MonkeyPatch.context() as patch:
        patch.setenv("GLOO_SOCKET_IFNAME", "lo")
        yield
    namespace.close()


@pytest.fixture(scope="module")
def both_ways(alone_on_loopback, cases_file, tmp_path_factory):
    """For each trial of teamwork.py: what two processes gave, and what one does."""
    folder, jobs = tmp_path_factory.mktemp("team"), {}
    for name, (options, _) in teamwork.TRIALS.items():
        settings = study(**options).model_copy(
            update={"exchange": ExchangeSettings(compression="none")}
        )
        (own := folder / name).mkdir()
        plan = plan_of(settings, own)
        files = own / plan.fixed.id, own / plan.first_model, None, cases_file
        jobs[name] = TrainRound(plan, 1, *files, frozenset({teamwork.WITHDRAWN}), 10, own)
        (own / "job").write_bytes(teamwork.JOB.dump_json(jobs[name]))
    command = [*TORCHRUN, "-m", teamwork.__name__, folder]
    with subprocess.Popen(command, cwd=ROOT) as launcher:
        try:
            assert launcher.wait(300) == 0
        finally:
            launcher.terminate()  # which it passes on to its processes

    def both_ways(name, **changes):
        job, ways = jobs[name], []
        theirs = teamwork.DONE.validate_json((job.folder / "done").read_bytes())
        ways.append((theirs, (job.folder / "delta").read_bytes()))
        with teamwork.in_float32():
            ours = train_round(replace(job, **changes), teamwork.TRIALS[name][1])
        ways.append((ours, (job.folder / "delta").read_bytes()))
        learned = np.concatenate([np.full(t.size, not t.buffer) for t in job.plan.layout.tensors])
        return [(done, codecs.decode(job.plan.layout, d).values[learned]) for done, d in ways]

    return folder, both_ways


def assert_alike(team, one):
    assert team[0].samples == one[0].samples
    assert team[0].loss == pytest.approx(one[0].loss, rel=1e-4)
    assert np.linalg.norm(team[1] - one[1]) < 0.01 * np.linalg.norm(one[1])


@pytest.mark.parametrize("name", sorted(teamwork.TRIALS.keys() - {"batch-norm", "failing"}))
def test_two_processes_train_what_one_does(both_ways, name):
    assert_alike(*both_ways[1](name))


def test_batch_norm_sees_each_process_s_part_as_it_would_each_pass(both_ways):
    assert_alike(*both_ways[1]("batch-norm", thrift=2))


def test_the_site_hears_why_another_process_failed(both_ways):
    assert (both_ways[0] / "failing" / "error").read_text() == "process 1: out of memory"


def test_no_patient_is_named_in_torchruns_open_store(both_ways):
    orders = (both_ways[0] / "orders").read_text()
    assert "afterwards" in orders
    assert teamwork.WITHDRAWN not in orders


def test_a_site_under_torchrun_is_one_site_and_ends_with_its_study(
    alone_on_loopback, tables, tmp_path
):
    with Sites(tmp_path) as sites:
        north = sites.first("north")
        south = sites.joined(north, "south")
        south.stop()
        south.program = [*TORCHRUN, "-m", "peerward_agent"]
        south.start("--until-done", "tiny")
        north("study", "propose", study_file(tmp_path, rounds=3), "--data", tables[0], "--yes")
        south("study", "approve", "tiny", "--data", tables[1], "--yes")
        family = south.children()
        assert south.process.wait(240) == 0
        assert all(map(has_ended, family))
        assert "Process 1 joins the site's training." in south.log.read_text()
        theirs, ours = (site.json("status")["studies"][0] for site in (south, north))
        assert theirs["state"] == "done"
        assert theirs["model_id"] == ours["model_id"]
        assert north.online() <= {"south"}
