# ruff: noqa: F403, F405
from opennmt.decoders import *
from opennmt.encoders import *
from opennmt.inputters import *
from opennmt.models import *


def model():
    return SequenceClassifier(CharConvEmbedder(4, 5, kernel_size=3, stride=1), LSTMEncoder(1, 4, bidirectional=True))
