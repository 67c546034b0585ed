import numpy as np
import pytest
import torch

import seqwright
from seqwright.training.learner import Learner
from seqwright.training.muon import orthogonalized


@pytest.mark.parametrize("shape", [(16, 16), (8, 40), (40, 8), (1, 5)])
@pytest.mark.parametrize("scale", [1e-12, 1, 1e12])
def test_orthogonalizing_keeps_the_singular_vectors_and_evens_out_the_values(shape, scale):
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(3, *shape), full_matrices=False)
    values = torch.logspace(0, -1.5, min(shape)) * scale
    evened = left.mT @ orthogonalized(left * values @ right) @ right.mT
    diagonal = evened.diagonal(dim1=1, dim2=2)
    torch.testing.assert_close(evened, diagonal.diag_embed(), atol=1e-3, rtol=0)
    assert diagonal.min() > 0.65 and diagonal.max() < 1.25


def test_a_gradient_of_low_rank_or_of_zero_gives_no_large_step():
    torch.manual_seed(0)
    gradients = torch.cat([torch.randn(1, 64, 1) * torch.randn(1, 1, 256), torch.zeros(1, 64, 256)])
    values = torch.linalg.svdvals(orthogonalized(gradients))
    assert 0.65 < values[0, 0] < 1.25 and values[0, 1:].max() < 1e-3 and not values[1].any()


def test_hidden_matrices_take_muon_and_the_rest_adamw(toy, tmp_path):
    learner = Learner(seqwright.check(toy.config("text", "text", tmp_path)).plan)
    learner.update([np.arange(8)], 0, 0.001)
    tensors, weights = learner.optimizer_tensors(), learner.network.weights()
    hidden = {name for name in weights if f"{name}/momentum" in tensors}
    others = {name for name in weights if f"{name}/exp_avg" in tensors}
    assert {weights[name].ndim for name in hidden} == {2, 3} and others == weights.keys() - hidden
    assert [len(weights[name]) < 10 for name in others if weights[name].ndim > 1] == [True, True]  # the embeddings


@pytest.mark.parametrize(
    "pairing", [("text", "text"), ("audio", "transcript"), ("audio", "text"), ("series", "transcript")], ids="-".join
)
def test_it_is_the_default_only_for_translators_and_speech_recognisers(toy, tmp_path, pairing):
    plan = seqwright.check(toy.config(*pairing, tmp_path)).plan
    assert (plan.settings.optimizer.kind == "muon") == (pairing in [("text", "text"), ("audio", "transcript")])


def test_a_run_that_began_with_adamw_goes_on_with_it(toy, tmp_path):
    config = toy.config("text", "text", tmp_path)
    seqwright.train(config, overrides=["train.steps=2", "train.optimizer=adamw"], quiet=True)
    model = seqwright.train(config, overrides=["train.steps=3"], quiet=True)
    assert model.spec.config["train"]["optimizer"]["type"] == "adamw"
