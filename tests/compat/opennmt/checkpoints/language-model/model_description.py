# ruff: noqa: F403, F405
from opennmt import layers
from opennmt.decoders import *
from opennmt.encoders import *
from opennmt.inputters import *
from opennmt.models import *


def model():
    return LanguageModel(
        SelfAttentionDecoder(
            2,
            num_units=8,
            num_heads=2,
            ffn_inner_dim=6,
            ffn_activation=layers.gelu,
            num_sources=0,
            position_encoder_class=lambda: layers.PositionEmbedder(maximum_position=16),
        ),
        embedding_size=8,
    )
