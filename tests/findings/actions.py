"""These are what a user runs in a set-up's folder. Each returns all that it finds: reported, logged or raised."""

import logging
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


def evaluate():
    return _told(lambda: seqwright.load(RUN).evaluate(allow=["worse-than-baseline"]))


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
