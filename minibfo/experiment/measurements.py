"""Candidates, and their validation losses. Each training is stored, so that a job can resume."""

import hashlib
import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

from minibfo.experiment.job import Job
from minibfo.model import serialize_activation
from minibfo.optimize.history import Record
from minibfo.training import Function
from minibfo.training.task import Task


class Configuration(NamedTuple):
    """A function with values for the searched hyperparameters.

    Attributes
    ----------
    origin : str
        "trial-INDEX", or "only" where no function is searched.
    function : SoG or str
    values : mapping from str to float
    changes : tuple of str
        What was changed since `origin`, in order.
    """

    origin: str
    function: Function
    values: Mapping[str, float]
    changes: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        """The origin and the changes, as a result shows them."""
        return ", ".join([self.origin, *self.changes])

    def apply_change(self, change: str, **values: float) -> Configuration:
        """Return a copy that has these `values`, and `change` among its changes."""
        return self._replace(values={**self.values, **values}, changes=(*self.changes, change))


def compute_digest(task: Task) -> str:
    """Return a hash of everything that determines the result of `task` on a given data set."""
    text = json.dumps([serialize_activation(task.function), asdict(task.recipe)])
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def measure_tasks(job: Job, stage: str, tasks: Sequence[Task]) -> list[Record]:
    """Train the tasks that the history lacks, without keeping their weights.

    Returns
    -------
    list of dict
        For each task its `loss` in the user's units, inf if it diverged. After a joint training,
        `function` is the trained SoG.
    """

    def compute_records(missing: list[Task]) -> Iterator[tuple[int, Record]]:
        for index, network in job.train(stage, [t._replace(keep_weights=False) for t in missing]):
            record: Record = {}
            if math.isfinite(network.val_loss):
                record["loss"] = network.val_loss * job.data.loss_unit
                if missing[index].recipe.joint:
                    record["function"] = serialize_activation(network.functions[0])
            yield index, record

    keys = [f"training {compute_digest(task)}" for task in tasks]
    records = job.history.get_or_compute(keys, tasks, compute_records)
    return [{"loss": math.inf} | record for record in records]
