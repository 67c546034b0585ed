# ruff: noqa: F403, F405
from opennmt import layers
from opennmt.decoders import *
from opennmt.encoders import *
from opennmt.inputters import *
from opennmt.models import *


def model():
    return SequenceToSequence(
        WordEmbedder(6),
        WordEmbedder(6),
        RNNEncoder(2, 3, bidirectional=True),
        AttentionalRNNDecoder(2, 6, bridge_class=layers.CopyBridge),
        share_embeddings=EmbeddingsSharingLevel.TARGET,
    )
