# ruff: noqa: F403, F405
from opennmt.decoders import *
from opennmt.encoders import *
from opennmt.inputters import *
from opennmt.models import *


def model():
    return Transformer(num_layers=2, num_units=8, num_heads=2, ffn_inner_dim=6)
