# ruff: noqa: F403, F405
from opennmt import layers
from opennmt.decoders import *
from opennmt.encoders import *
from opennmt.inputters import *
from opennmt.models import *


def model():
    return SequenceTagger(
        MixedInputter([WordEmbedder(4), CharRNNEmbedder(3, 4)]),
        RNNEncoder(1, 4, bidirectional=True, reducer=layers.SumReducer()),
        crf_decoding=True,
    )
