"""These functions write OpenNMT-tf's files from text, and load them."""

from pathlib import Path

from seqwright.compat.opennmt.run_config import ConfigFlags
from seqwright.compat.opennmt.train_config import config_loader
from seqwright.config import Config
from seqwright.findings import Findings
from seqwright.settings import validate

DATA = """\
model_dir: run
data:
  train_features_file: train.src
  train_labels_file: train.tgt
  eval_features_file: dev.src
  eval_labels_file: dev.tgt
  source_vocabulary: source.vocab
  target_vocabulary: target.vocab
"""
# A run about which there is nothing to say.
BASE = DATA + "params: {optimizer: Adam, learning_rate: 0.001}\ntrain: {batch_size: 8, max_step: 100}\n"


def load(*texts, model="TransformerTiny", auto=False, must_exist=False):
    """Return the typed config, or None if refused, and the findings. A model with line ends is a file."""
    files = [Path(f"{number}.yml") for number in range(1, len(texts) + 1)]
    for file, text in zip(files, texts, strict=True):
        file.write_bytes(text.encode())
    name, file = (None, Path("model.py")) if model and "\n" in model else (model, None)
    if file:
        file.write_bytes(model.encode())
    findings, config = Findings(), None
    with findings.scope():
        document = config_loader(ConfigFlags(files, name, file, auto), must_exist=must_exist)(findings)
        config = validate(Config, document, check_paths=False)
    return config, list(findings)


def converted(*texts, **options):
    config, findings = load(*texts, **options)
    assert config, findings
    return config


def brief(findings):
    return [(finding.severity, finding.code.value, str(finding.at)) for finding in findings]


def write_vocabulary(path, tokens):
    Path(path).write_text("".join(f"{token}\n" for token in ("<blank>", "<s>", "</s>", *tokens)), encoding="utf-8")
