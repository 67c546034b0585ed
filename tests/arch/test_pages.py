"""The pages on networks and `.arch` files stay true."""

import re

from ruamel.yaml import YAML

from seqwright.arch import grammar as tokens
from seqwright.layers import Shape, chain_shapes
from tests.layers.cases import parse
from tests.test_docs import blocks, page


def test_every_token_is_listed():
    section = page("migrating/arch.md").split("## Tokens")[1].split("## ")[0]
    rows = "".join(line.split(" | ")[0] for line in section.splitlines())
    assert set(re.findall(r"`([A-Z0-9]+)", rows)) == {*tokens.SLOTS, *tokens.EMBEDDINGS, *tokens.NOT_PUBLIC}


def test_the_examples_of_bands_and_skips_have_the_widths_that_they_claim():
    bands, skips = map(YAML(typ="safe").load, blocks(page("reference/networks.md"), "yaml"))
    assert [shape.width for shape in chain_shapes(parse(bands["layers"]), Shape((80,)))[-2:]] == [640, 256]
    assert chain_shapes(parse(skips), Shape((80,)))[-1].width == 128
