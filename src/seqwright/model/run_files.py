"""A run's folder holds files of these names."""

MODEL_FILE = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
SNAPSHOTS = "snapshots"
LOG = "metrics.jsonl"
REPORT = "report.html"
REPORT_FACTS = "report.json"
TENSORBOARD = "tensorboard"
