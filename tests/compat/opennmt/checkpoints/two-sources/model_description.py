# ruff: noqa: F403, F405
from opennmt import layers
from opennmt.decoders import *
from opennmt.encoders import *
from opennmt.inputters import *
from opennmt.models import *


def model():
    return Transformer(
        ParallelInputter(
            [ParallelInputter([WordEmbedder(6), WordEmbedder(2)], layers.ConcatReducer()), SequenceRecordInputter(8)]
        ),
        num_layers=1,
        num_units=8,
        num_heads=2,
        ffn_inner_dim=6,
        output_layer_bias=False,
        position_encoder_class=lambda: layers.PositionEmbedder(maximum_position=3),
    )
