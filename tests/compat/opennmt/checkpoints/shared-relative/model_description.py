# ruff: noqa: F403, F405
from opennmt import layers
from opennmt.decoders import *
from opennmt.encoders import *
from opennmt.inputters import *
from opennmt.models import *


def model():
    return Transformer(
        num_layers=1,
        num_units=8,
        num_heads=2,
        ffn_inner_dim=6,
        share_embeddings=EmbeddingsSharingLevel.ALL,
        pre_norm=False,
        position_encoder_class=None,
        maximum_relative_position=2,
        mha_bias=False,
        ffn_activation=layers.gelu,
        attention_reduction=layers.MultiHeadAttentionReduction.AVERAGE_ALL_LAYERS,
    )
