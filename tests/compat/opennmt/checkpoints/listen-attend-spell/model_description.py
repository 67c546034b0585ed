# ruff: noqa: F403, F405
import tensorflow_addons as tfa
from opennmt.decoders import *
from opennmt.encoders import *
from opennmt.inputters import *
from opennmt.models import *


def model():
    return SequenceToSequence(
        SequenceRecordInputter(8),
        WordEmbedder(4),
        PyramidalRNNEncoder(2, 6),
        AttentionalRNNDecoder(
            2, 6, attention_mechanism_class=tfa.seq2seq.LuongMonotonicAttention, first_layer_attention=True
        ),
    )
