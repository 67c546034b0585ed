# ruff: noqa: F403, F405
import tensorflow as tf
import tensorflow_addons as tfa
from opennmt import layers
from opennmt.decoders import *
from opennmt.encoders import *
from opennmt.inputters import *
from opennmt.models import *


def model():
    return SequenceToSequence(
        ParallelInputter([WordEmbedder(4), WordEmbedder(3)]),
        WordEmbedder(5),
        ParallelEncoder(
            [
                RNNEncoder(2, 4, cell_class=tf.keras.layers.GRUCell, residual_connections=True),
                LSTMEncoder(2, 2, bidirectional=True, residual_connections=True),
            ],
            outputs_reducer=layers.ConcatReducer(axis=1),
        ),
        AttentionalRNNDecoder(
            2,
            5,
            bridge_class=layers.DenseBridge,
            cell_class=tf.keras.layers.GRUCell,
            residual_connections=True,
            attention_mechanism_class=tfa.seq2seq.BahdanauAttention,
            dropout=0,
        ),
    )
