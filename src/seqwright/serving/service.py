"""A `Service` holds what all routes share: the models, their threads, the limits and the metrics."""

import asyncio
import time
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from seqwright.data import OUTPUT
from seqwright.data.field import channel_names
from seqwright.findings import Findings, RefusedError, listed, quoted
from seqwright.inference import Model
from seqwright.model.spec import ModelSpec
from seqwright.model.streaming import Latency
from seqwright.outputs.capabilities import HasClasses, TimesWords, WritesText
from seqwright.serving.batching import Batcher, BatchingPredictor
from seqwright.serving.limits import Capacity, Limits, bad_request
from seqwright.serving.request_parsing import ExampleReader
from seqwright.settings import Document
from seqwright.tokenizers import TextState, Tokenizer

Result = TypeVar("Result")

_LONGEST_REQUESTS = 4  # whose audio may be in memory at once
_SECONDS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 300)
_WARM_UP_ROWS = 64


class Served:
    """A `Served` is a model under its name."""

    def __init__(self, name: str, model: Model, observe: Callable[[int], None]) -> None:
        self.name, self.spec, self._network = name, model.spec, model.network
        self.output, self._batcher, self._created = model.spec.architecture.output, Batcher(observe), int(time.time())
        self.writes_text = isinstance(self.output, WritesText)
        self.times_words = isinstance(self.output, TimesWords)
        self.has_classes = isinstance(self.output, HasClasses)
        self._searching = lru_cache(maxsize=8)(self._with_search)

    def predictor(self, n_best: int = 1, details: bool = False, **search: Any) -> BatchingPredictor:
        """Return a predictor that keeps going, with those of the `search` settings that this output has."""
        known = getattr(self.output, "search", None)
        changes = tuple((key, value) for key, value in search.items() if value and hasattr(known, key))
        spec = self._searching(changes) if changes else self.spec
        return BatchingPredictor(self._network, spec, n_best, keep_going=True, details=details, batcher=self._batcher)

    def _with_search(self, changes: tuple[tuple[str, Any], ...]) -> ModelSpec:
        values = ((key, list(value) if isinstance(value, tuple) else value) for key, value in changes)
        overrides = [((OUTPUT, "search", key), Document.from_python(value)) for key, value in values]
        return self.spec.overridden(overrides, Findings())

    def vocabulary(self, field: str) -> Tokenizer:
        """Return the tokenizer of a field that is text."""
        state = self.spec.states[field]
        assert isinstance(state, TextState)
        return state.vocabulary

    def warm_up(self) -> None:
        """Answer a made-up example, so that no client waits for kernels to compile or for tables to be built."""
        example: dict[str, Any] = {}
        architecture = self.spec.architecture
        for name, input in architecture.given_fields.items():
            if input.reads_recordings:
                example[name] = np.random.default_rng(0).normal(0, 0.01, round(1 / architecture.step_duration(name)))
            else:
                rows = max(self.spec.data.window or 0, _WARM_UP_ROWS)
                width = len(input.columns_read() or channel_names(input))
                example[name] = np.ones((rows, width)) if input.by_rows else "a"
        with suppress(RefusedError):
            list(self.predictor().for_examples([example]))

    def description(self) -> dict[str, Any]:
        """Return OpenAI's entry for a model, with what a client or the page must know to ask it."""
        architecture, data, inputs = self.spec.architecture, self.spec.data, dict[str, Any]()
        for name, input in architecture.given_fields.items():
            inputs[name] = {"type": input.kind, "columns": list(input.columns_read() if input.by_rows else ())}
            if input.reads_recordings:
                inputs[name] = {"type": input.kind, "sample_rate": round(1 / architecture.step_duration(name))}
        latency = Latency.of(architecture, self.spec.states, data.window, self._network)
        output = {
            "type": self.output.kind,
            "columns": list(self.output.columns_read()),
            "per_step": self.output.purpose == "steps",
            "horizon": architecture.horizon,
            "words": self.times_words,
            "probabilities": self.has_classes,
        }
        listing = {"id": self.name, "object": "model", "created": self._created, "owned_by": "seqwright"}
        layout = {"group_by": data.group_columns, "time": data.time_columns, "window": data.window}
        return listing | {"inputs": inputs, OUTPUT: output, "data": layout, "latency": latency and latency.to_json()}

    def close(self) -> None:
        self._batcher.close()


class Service:
    """A `Service` is all that a server holds. `is_stopping` is set when it is to end what is under way."""

    def __init__(self, models: Mapping[str, Model], limits: Limits) -> None:
        self.limits, self.is_stopping = limits, asyncio.Event()
        self.queue = Capacity(limits.queue, f"the server already has {limits.queue:,} requests under way")
        self.streams = Capacity(limits.streams, f"the server already has {limits.streams:,} open streams")
        self._audio = Capacity(_LONGEST_REQUESTS * limits.seconds, "the server holds all the audio that it can")
        self._threads = ThreadPoolExecutor(limits.queue + limits.streams, "seqwright-request")

        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.answered = Counter(
            "seqwright_requests", "Requests, by route and status.", ["route", "status"], registry=registry
        )
        self.seconds = Histogram(
            "seqwright_request_seconds", "The time to answer.", ["route"], registry=registry, buckets=_SECONDS
        )
        sizes = Histogram(
            "seqwright_batch_examples",
            "The examples of a batch.",
            ["model"],
            registry=registry,
            buckets=[2**n for n in range(9)],
        )
        Gauge("seqwright_queue", "Requests under way.", registry=registry).set_function(lambda: self.queue.used)
        Gauge("seqwright_streams", "Open streams.", registry=registry).set_function(lambda: self.streams.used)
        self.models = {name: Served(name, model, sizes.labels(name).observe) for name, model in models.items()}

    def model(self, name: Any) -> Served:
        """Return the model of that name, or without a name the only one."""
        if name is None and len(self.models) == 1:
            return next(iter(self.models.values()))
        if isinstance(name, str) and name in self.models:
            return self.models[name]
        help = f"set `model` to one of {listed(self.models)}"
        if name is None:
            raise bad_request("this server has several models", help, param="model")
        raise bad_request(f"there is no model {quoted(name)}", help, 404, "model")

    def reader(self, served: Served) -> ExampleReader:
        return ExampleReader(served.spec, self.limits, self._audio)

    async def run(self, work: Callable[..., Result], *arguments: Any) -> Result:
        """Do the `work` of a request in a thread, of which there is one for each place in the queue."""
        return await asyncio.get_running_loop().run_in_executor(self._threads, work, *arguments)

    def close(self) -> None:
        self._threads.shutdown()
        for served in self.models.values():
            served.close()
