"""Resuming and extending a stored run."""

import errno
import os
import shutil

import pytest
from helpers import TINY, make_table, read_files, run_job

from minibfo import load_run
from minibfo.experiment.executors import LocalTrainer, WorkersLost


def test_extending_gives_the_uninterrupted_run_and_a_finished_run_is_not_repeated(
    tmp_path, trained_tasks
):
    run_job(out=tmp_path)
    trained_tasks.clear()
    extended = run_job(out=tmp_path, trials=11)
    trials = [task for task in trained_tasks if task.recipe.steps == TINY["trial_steps"]]
    assert sum(not task.keep_weights for task in trials) == 5
    assert extended.result == run_job(trials=11).result
    trained_tasks.clear()
    assert (
        run_job(out=tmp_path, trials=11, workers=7).result == extended.result and not trained_tasks
    )


@pytest.mark.parametrize(
    "change, cause",
    [
        ({"seed": 1}, "seed is 0 there and 1 here"),
        ({"method": "relu"}, "method"),
        ({"data": make_table(seed=1)}, "data is"),
        ({"trials": 3}, "holds 6 trials"),
    ],
)
def test_another_run_in_the_directory_is_rejected(tmp_path, stored_run, change, cause):
    shutil.copytree(stored_run, tmp_path, dirs_exist_ok=True)
    before = read_files(tmp_path)
    with pytest.raises(ValueError, match=cause):
        run_job(out=tmp_path, **change)
    assert read_files(tmp_path) == before


@pytest.mark.parametrize("method", ["bfo", "relu"])
def test_other_settings_are_accepted_until_work_is_stored(tmp_path, monkeypatch, method):
    def raise_memory_error(*arguments, **options):
        raise MemoryError

    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr("minibfo.experiment.executors.train", raise_memory_error)
        run_job(out=tmp_path, method=method, hidden=(5000,), batch=7)
    assert run_job(out=tmp_path, method=method).result == run_job(method=method).result
    (tmp_path / "result.json").unlink()
    (tmp_path / "model.npz").unlink()
    with pytest.raises(ValueError, match="hidden"):
        run_job(out=tmp_path, method=method, hidden=(5,))


@pytest.mark.parametrize("writes", [0, 3, 7, 9, 10])
def test_a_full_disk_loses_nothing(tmp_path, monkeypatch, writes, stored_run):
    allowed = iter(range(writes))

    def fsync(descriptor):
        if next(allowed, None) is None:
            os.ftruncate(descriptor, os.fstat(descriptor).st_size - 9)
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(os, "fsync", fsync)
        run_job(out=tmp_path)
    assert run_job(out=tmp_path).result == load_run(stored_run).result


@pytest.mark.parametrize("result_count", [2, 7])  # within a batch of trials; within the finals
def test_a_job_resumes_after_its_workers_are_lost(tmp_path, monkeypatch, result_count, stored_run):
    original_run, trained_tasks = LocalTrainer.run, []

    def run_until_lost(self, tasks, *arguments):
        for index, result in original_run(self, tasks, *arguments):
            if len(trained_tasks) == result_count:
                raise WorkersLost
            trained_tasks.append(tasks[index])
            yield index, result

    def run_only_new_tasks(self, tasks, *arguments):
        assert not any(task in trained_tasks for task in tasks)
        return original_run(self, tasks, *arguments)

    monkeypatch.setattr(LocalTrainer, "run", run_until_lost)
    with pytest.raises(WorkersLost):
        run_job(out=tmp_path)
    monkeypatch.setattr(LocalTrainer, "run", run_only_new_tasks)
    assert run_job(out=tmp_path).result == load_run(stored_run).result
