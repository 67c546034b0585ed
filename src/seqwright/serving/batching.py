"""Requests that arrive together pass through the network together.

Each request is read by itself, in its own thread, so that none can change how another is understood, or fail it. Only
the encoded examples meet, in the one thread that runs a model.
"""

import threading
import time
from collections.abc import Callable, Hashable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from seqwright.data import Split, Stored
from seqwright.data.examples import Places
from seqwright.inference.predictor import Predictor
from seqwright.outputs import Prediction

_MOST_EXAMPLES, _MOST_STEPS = 256, 2**22  # of a batch of several requests
_WAITING_SHARE, _LONGEST_WAIT = 0.5, 0.1  # of the last batch's time; and seconds


@dataclass(frozen=True, eq=False)
class _Job:
    predictor: Predictor
    split: Split
    answers: Future[list[Prediction]] = field(default_factory=Future)

    @property
    def kind(self) -> Hashable:
        return id(self.predictor.spec), self.predictor.n_best, self.predictor.details


class Batcher:
    """A `Batcher` runs one model on all that is waiting, and tells `observe` the examples of each batch."""

    def __init__(self, observe: Callable[[int], None]) -> None:
        self._observe, self._changed = observe, threading.Condition()
        self._waiting: list[_Job] = []
        self._is_closed = False
        threading.Thread(target=self._work, name="seqwright-batcher", daemon=True).start()

    def answer(self, predictor: Predictor, split: Split) -> list[Prediction]:
        """Wait for what `predictor.answer` would give."""
        with self._changed:
            self._waiting.append(job := _Job(predictor, split))
            self._changed.notify()
        return job.answers.result()

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            self._changed.notify()

    def _work(self) -> None:
        expected, seconds = 1, 0.0
        while jobs := self._next(expected, min(_WAITING_SHARE * seconds, _LONGEST_WAIT)):
            started, before = time.monotonic(), len(jobs)
            outcomes = self._run(jobs)
            expected, seconds = before + len(self._waiting), time.monotonic() - started
            for job, outcome in zip(jobs, outcomes, strict=True):
                job.answers.set_exception(outcome) if isinstance(outcome, Exception) else job.answers.set_result(
                    outcome
                )
            del jobs, job, outcomes, outcome  # they hold users' data, and the next request may be long in coming

    def _next(self, expected: int, wait: float) -> list[_Job]:
        """Take the next batch. Clients that were just answered come back in a moment, so it waits for as many again.

        Without that, they would split into two groups that take turns. A client that is alone never waits.
        """
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_closed)
            self._changed.wait_for(lambda: len(self._waiting) >= expected or self._is_closed, wait)
            jobs, examples, steps = list[_Job](), 0, 0
            for job in (each for each in self._waiting if each.kind == self._waiting[0].kind):
                examples += len(job.split)
                steps += sum(int(each.lengths.sum()) for each in job.split.fields.values())
                if jobs and (examples > _MOST_EXAMPLES or steps > _MOST_STEPS):
                    break
                jobs.append(job)
            self._waiting = [job for job in self._waiting if job not in jobs]
            return jobs

    def _run(self, jobs: Sequence[_Job]) -> list[list[Prediction] | Exception]:
        try:
            split = _joined([job.split for job in jobs])
            answers = iter(Predictor.answer(jobs[0].predictor, split))
        except Exception as error:  # such as a user's own module that cannot take one of the examples
            return [error] if len(jobs) == 1 else [self._run([job])[0] for job in jobs]
        self._observe(len(split))
        return [list(islice(answers, len(job.split))) for job in jobs]


def _joined(splits: Sequence[Split]) -> Split:
    if len(splits) == 1:
        return splits[0]
    places, fields = Places.in_python("examples", np.arange(sum(map(len, splits)))), {}
    for name, first in splits[0].fields.items():
        arrays = [split[name][index] for split in splits for index in range(len(split))]
        texts = None if first.texts is None else [text for split in splits for text in split[name].text_list()]
        fields[name] = Stored.in_memory(arrays, places, texts)
    return Split(fields)


@dataclass(frozen=True, kw_only=True)
class BatchingPredictor(Predictor):
    """This `Predictor` reads in its caller's thread, and leaves the network to a `Batcher`."""

    batcher: Batcher

    def answer(self, split: Split) -> list[Prediction]:
        return self.batcher.answer(self, split)
