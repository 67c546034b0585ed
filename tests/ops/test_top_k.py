import pytest
import torch
import torch.nn.functional as F

from seqwright.ops.top_k import top_k


@pytest.mark.parametrize("columns", [1, 31, 32, 160, 161, 997, 6000])
@pytest.mark.parametrize("k", [1, 5, 30])
def test_it_finds_what_torch_does(columns, k):
    torch.manual_seed(columns)
    scores, k = torch.randn(6, columns), min(k, columns)
    scores[1], scores[2] = scores[1].sort().values, scores[2].round()  # the best at the end, and many ties
    scores[3, 1:] = -torch.inf
    scores[4, ::16] += 10  # the best in few groups
    best, places = top_k(F.pad(scores, (0, k - 1), value=99)[:, :columns], k)  # a view, as of a buffer
    assert torch.equal(best, scores.topk(k).values) and torch.equal(scores.gather(1, places), best)
    assert all(len(set(row)) == k for row in places.tolist())
