"""These are what a user runs in a set-up's folder. Each returns all that it finds: reported, logged or raised."""

import logging
import socket
from contextlib import closing
from logging.handlers import BufferingHandler
from pathlib import Path

import numpy as np

import seqwright

RUN = Path("runs/run")


def install(set_up):
    config = set_up()
    Path("run.cfg" if config.startswith("--") else "run.yaml").write_text(config)


def config_file():
    [file] = (file for file in map(Path, ("run.yaml", "run.cfg")) if file.exists())
    return file


def check():
    report = seqwright.check(config_file())
    assert report.ok == all(finding.severity != "error" for finding in report.findings) == bool(report.forecast)
    return report.findings


def train(**options):
    return _told(lambda: seqwright.train(config_file(), quiet=True, **options))


def resume():
    return train(resume=True)


def restart():
    return train(restart=True)


def load(**options):
    return _told(lambda: seqwright.load(RUN, **options))


def load_trusting():
    return load(trust_code=True)


def predict(width=2):
    return _told(lambda: seqwright.load(RUN).predict([np.ones((5, width))]))


def translate():
    return _told(lambda: seqwright.load(RUN).predict_file("new.src"))


def answer():
    """Predict with the base model in the folder `base`, as it is."""
    return _told(lambda: seqwright.load("base", overrides=["output.search.length_allowance=2"]).predict_file("in.txt"))


def evaluate():
    return _told(lambda: seqwright.load(RUN).evaluate(allow=["worse-than-baseline"]))


def align():
    """Align `said.txt`, if there is one, to a recording of a single word."""
    model, text = seqwright.train(config_file(), overrides=["train.steps=1"], quiet=True), Path("said.txt")
    return _told(lambda: model.align("1.wav", text.read_text() if text.exists() else "yes"))


def listen():
    """Take a free port or, if there is a file `port`, one that is in use."""
    from seqwright.serving.server import Access, bind

    with socket.create_server(("127.0.0.1", 0)) as other:
        return _told(lambda: bind("127.0.0.1", other.getsockname()[1] * Path("port").exists(), Access()).close())


def request(overrides=()):
    """Send the file `request`, if there is one, to a server that takes two examples at a time."""
    from seqwright.serving.limits import Limits, RequestError
    from seqwright.serving.predict_route import predict
    from seqwright.serving.service import Service

    model = seqwright.train(config_file(), overrides=["train.epochs=1", *overrides], quiet=True)
    with closing(Service({"run": model}, Limits(examples=2))) as service:
        try:
            predict(service, Path("request").read_bytes() if Path("request").exists() else b'{"examples": [[[1, 2]]]}')
        except RequestError as error:
            return [error.finding]
    return []


def _told(call):
    logger, log, raised = logging.getLogger("seqwright"), BufferingHandler(capacity=1000), []
    level = logger.level
    logger.addHandler(log)
    logger.setLevel(logging.INFO)
    try:
        call()
    except seqwright.RefusedError as refused:
        raised = refused.findings
    finally:
        logger.removeHandler(log)
        logger.setLevel(level)
    return [record.finding for record in log.buffer if hasattr(record, "finding")] + raised
