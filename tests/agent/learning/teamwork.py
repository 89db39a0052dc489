"""Run by torchrun for test_torchrun.py: rank 0 leads a round of each trial, as a worker would."""

import sys
from pathlib import Path
from unittest import mock

from pydantic import TypeAdapter

from peerward_agent.jobs import torchrun, train
from peerward_agent.jobs.requests import TrainedRound, TrainRound
from peerward_agent.progress import TimeUp, silent
from peerward_agent.startup import processes
from tests.agent.learning.studies import PLAIN

JOB, DONE = TypeAdapter(TrainRound), TypeAdapter(TrainedRound)
VIT = {"backbone": "test_vit", "size": 32}
UNUSED = {"backbone": "test_vit2", "size": 32, "head": {"reads": "blocks"}}
WITHDRAWN = "patient-4711"


def hurry(step, done, total):
    if done >= 2:
        raise TimeUp


TRIALS = {
    "transformer": (VIT | {"proximal": 0.1, "batch_size": 15}, silent),
    "unused-tensors": (UNUSED | {"proximal": 0.1}, silent),
    "lora": (VIT | {"train": "lora"}, silent),
    "tiny-batches": (VIT | {"batch_size": 3}, hurry),
    "batch-norm": ({"size": 32}, silent),
    "hurried": (VIT | {"batch_size": 8}, hurry),
    "failing": (VIT, silent),
    "afterwards": (VIT, silent),
}


def in_float32():
    return mock.patch.object(train, "find_hardware", return_value=PLAIN)


def take_part(job, team):
    if job.folder.name == "failing":
        raise MemoryError("out of memory")
    train.take_part(job, team)


def lead(folder):
    for name, (_, progress) in TRIALS.items():
        job = JOB.validate_json((folder / name / "job").read_bytes())
        try:
            (job.folder / "done").write_bytes(DONE.dump_json(train.train_round(job, progress)))
        except RuntimeError as error:
            (job.folder / "error").write_text(str(error))
    store = torchrun._Member.of_this_process().store
    (folder / "orders").write_bytes(b"".join(store.get(f"order/{n}") for n in range(len(TRIALS))))
    torchrun.dismiss()


if __name__ == "__main__":
    with in_float32():
        torchrun.assist(take_part) if processes().rank else lead(Path(sys.argv[1]))
