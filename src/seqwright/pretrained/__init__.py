"""This package brings in base models: pretrained networks of `transformers`, which take the place of a front end.

It imports that library only when a base model is used.
"""

from seqwright.pretrained.backbone import Backbone
from seqwright.pretrained.base_model_settings import AnyBaseModel, BaseModelSettings, HasBaseModel
from seqwright.pretrained.families import backbone_type, opened
from seqwright.pretrained.hub import HUB_PREFIX, is_base_model

__all__ = [
    "HUB_PREFIX",
    "AnyBaseModel",
    "Backbone",
    "BaseModelSettings",
    "HasBaseModel",
    "backbone_type",
    "is_base_model",
    "opened",
]
