"""Models are exported for other runtimes: ONNX and CTranslate2."""

from seqwright.export.ctranslate2 import Quantization
from seqwright.export.exporter import Export, Format, export_model, left_out_of_export

__all__ = ["Export", "Format", "Quantization", "export_model", "left_out_of_export"]
