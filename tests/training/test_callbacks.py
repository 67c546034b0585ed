"""Callbacks hear of a run's events in a fixed order."""

from unittest import mock

import pytest

import seqwright
from seqwright.training import Callback, run

pytestmark = pytest.mark.usefixtures("tracks")


def test_the_events_of_a_run_come_in_order():
    plan = seqwright.check("run.yaml", overrides=["train.steps=2"]).plan
    run(plan, quiet=True, callbacks=[callback := mock.create_autospec(Callback, instance=True)])
    events = [name.removeprefix("on_") for name, *_ in callback.mock_calls if name not in ("on_message", "on_finding")]
    steps = ["step_begin", "step_end", "step_begin", "log", "step_end"]
    evaluation = ["milestone", "checkpoint", "log", "checkpoint", "evaluate"]
    assert events == ["train_begin", *steps, *evaluation, "loop_end", "train_end"]


def test_an_error_is_told_once():
    callback = mock.create_autospec(Callback, instance=True)
    callback.on_step_end.side_effect = ZeroDivisionError
    with pytest.raises(ZeroDivisionError):
        run(seqwright.check("run.yaml").plan, quiet=True, callbacks=[callback])
    assert (callback.on_exception.call_count, callback.on_train_end.call_count) == (1, 0)
