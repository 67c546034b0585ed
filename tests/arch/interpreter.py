"""A plain reading of `.arch` files, as wav2letter runs them: real tensors whose dimensions are the file's four axes.

It shares no code with the compiler. It takes its weights, in order, from the compiled network, and has no lengths.
"""

import math

import torch
import torch.nn.functional as F

BACKWARDS = (3, 2, 1, 0)  # between column-major and torch's order


def network(text, parameters):
    """A function from (time, features, 1, batch) to the file's result, in evaluation."""
    lines, steps = [line.split() for line in text.splitlines() if line.strip()], []
    while lines:
        words = lines.pop(0)
        steps += blocks(*map(int, words[1:]), lines, parameters) if words[0] == "RES" else [layer(words, parameters)]
    assert next(parameters, None) is None
    return lambda x: run(steps, x)


def run(steps, x):
    for step in steps:
        x = step(x)
    return x


def blocks(count, shortcuts, repeats, lines, parameters):
    body, skips = [], []
    for _ in range(count + shortcuts):
        token, *words = lines.pop(0)
        if token.startswith("SKIP"):
            projection = [lines.pop(0) for _ in range(int(words.pop(2)))] if token == "SKIPL" else []
            skips.append((int(words[1]), int(words[0]), float(words[2]) if words[2:] else 1, projection))
        else:
            body.append([token, *words])

    def block():
        steps = [layer(words, parameters) for words in body]
        ordered = sorted(skips, key=lambda skip: skip[0])
        built = [(*skip[:3], [layer(words, parameters) for words in skip[3]]) for skip in ordered]

        def forward(x):
            outputs = [x]
            for number, step in enumerate([*steps, lambda x: x], 1):
                x = x + sum(run(way, outputs[start]) for end, start, _, way in built if end == number)
                outputs.append(x := step(x * math.prod(scale for end, _, scale, _ in built if end == number)))
            return x

        return forward

    return [block() for _ in range(repeats)]


def layer(words, parameters):
    if normed := words[0] == "WN":
        words = words[2:]
    token, numbers = words[0], [float(word) if "." in word else int(word) for word in words[1:] if word != "f16"]

    def take(count):
        return [next(parameters) for _ in range(count)]

    if token in ("C", "C1", "C2", "AC", "L"):
        weight, bias = next(parameters), None if token == "L" and numbers[2:] == [0] else next(parameters)
        if normed:
            weight = next(parameters) * F.normalize(weight.flatten(1)).view_as(weight)
        return lambda x: WEIGHTED[token](x, weight, bias, *numbers)
    if token in ("RNN", "GRU", "LSTM"):
        return recurrent(token, take, *numbers)
    counts = {"LN": 2, "BN": 2, "PR": 1, "POSEMB": 1, "TDS": 10, "TR": 9, "CFR": 23}
    weights = take(counts.get(token, 0) + (token in ("TR", "CFR") and numbers[3] > 0))
    return lambda x: OTHERS[token](x, *([iter(weights)] if weights else []), *numbers)


def same(padding, size, kernel, stride, dilation=1):
    return padding if padding >= 0 else max(0, math.ceil(((kernel - 1) * dilation + 1 - (size % stride or stride)) / 2))


def conv2(x, weight, bias, inputs, outputs, kx, ky, sx, sy, px=0, py=0, dx=1, dy=1):
    padding = same(px, x.shape[0], kx, sx, dx), same(py, x.shape[1], ky, sy, dy)
    weight = weight.view(outputs, -1, kx, ky)
    return F.conv2d(
        x.permute(3, 2, 0, 1), weight, bias, (sx, sy), padding, (dx, dy), inputs // weight.shape[1]
    ).permute(2, 3, 1, 0)


def conv(x, weight, bias, inputs, outputs, kernel, stride, padding=0, dilation=1):
    return conv2(x, weight, bias, inputs, outputs, kernel, 1, stride, 1, padding, 0, dilation)


def asymmetric(x, weight, bias, inputs, outputs, kernel, stride, padding=0, future=1, dilation=1):
    padding = same(padding, x.shape[0], kernel, stride, dilation)
    cut = int(abs(1 - 2 * future) * padding)
    y = conv(x, weight, bias, inputs, outputs, kernel, stride, padding + cut, dilation)
    return y[: len(y) - 2 * cut] if future < 0.5 else y[2 * cut :]


def linear(x, weight, bias=None, *_):
    return F.linear(x.movedim(0, 3), weight.flatten(1), bias).movedim(3, 0)


def view(x, *sizes):
    sizes = [size or x.shape[axis] for axis, size in enumerate([*sizes, 1, 1, 1][:4])]
    return x.permute(BACKWARDS).reshape(sizes[::-1]).permute(BACKWARDS)


def pad(x, value, *sides):
    return F.pad(x.permute(BACKWARDS), sides, value=value).permute(BACKWARDS)


def pooling(function):
    def pool(x, kx, ky, sx, sy, px=0, py=0):
        px, py = same(px, x.shape[0], kx, sx), same(py, x.shape[1], ky, sy)
        padded = pad(x, -math.inf if function is F.max_pool2d else 0, px, px, py, py)
        return function(padded.permute(3, 2, 0, 1), (kx, ky), (sx, sy)).permute(2, 3, 1, 0)

    return pool


def layer_norm(x, weights, *axes):
    variance, mean = torch.var_mean(x, axes, correction=0, keepdim=True)
    return (x - mean) / (variance + 1e-5).sqrt() * next(weights).view(-1, 1, 1, 1) + next(weights).view(-1, 1, 1, 1)


def batch_norm(x, weights, size, axis):
    """With the running statistics as they start."""
    return (x.movedim(axis, 3) / math.sqrt(1 + 1e-5) * next(weights) + next(weights)).movedim(3, axis)


def prelu(x, weights, count=1, initial=0.25):
    return torch.where(x >= 0, x, x * next(weights).repeat(len(x) // count).view(-1, 1, 1, 1))


def sinusoids(x, size, scale=1):
    waves = [
        [math.sin(t / 10000 ** (i // 2 * 2 / size) + i % 2 * math.pi / 2) for t in range(x.shape[1])]
        for i in range(size)
    ]
    return scale * x + torch.tensor(waves)[:, :, None, None]


def recurrent(token, take, inputs, size, levels=1, both=0, dropout=0):
    options = {"nonlinearity": "relu"} if token == "RNN" else {}
    peer = getattr(torch.nn, token)(inputs, size, levels, bidirectional=bool(both), **options).double()
    peer.load_state_dict(dict(zip(peer.state_dict(), take(len(peer.state_dict())), strict=True)))
    return lambda x: peer(x[..., 0].permute(2, 1, 0))[0].permute(2, 1, 0)[..., None]


def tds(x, weights, channels, kernel, bands, dropout=0, inner=0, right=-1, over_time=1):
    axes, padded = (0, 1, 2) if over_time else (1, 2), x if right < 0 else pad(x, 0, kernel - 1 - right, right)
    y = conv(padded, next(weights), next(weights), channels, channels, kernel, 1, min(right, 0))
    x = layer_norm(x + y.relu(), weights, *axes)
    y = view(x.permute(2, 1, 0, 3), channels * bands, -1, 1, 0)
    y = linear(linear(y, next(weights), next(weights)).relu(), next(weights), next(weights))
    return layer_norm(x + view(y, channels, bands, -1, 0).permute(2, 1, 0, 3), weights, *axes)


def attention(x, weights, heads, context, causal=0):
    table = next(weights) if context else None
    matrices = next(weights), *next(weights).chunk(2)
    q, k, v = (linear(x, matrix)[..., 0].unflatten(0, (heads, -1)) for matrix in matrices)  # (heads, size, time, batch)
    scores = torch.einsum("hcib,hcjb->ijhb", q, k)
    for i in range(x.shape[1]):
        for j in range(x.shape[1]):
            if abs(j - i) < context:
                scores[i, j] += torch.einsum("hcb,c->hb", q[:, :, i], table[context - 1 + j - i])
            if causal and j > i:
                scores[i, j] = -math.inf
    mixed = torch.einsum("ijhb,hcjb->hcib", (scores / math.sqrt(q.shape[1])).softmax(1), v)
    return linear(mixed.flatten(0, 1)[..., None], next(weights))


def transformer(x, weights, size, inner, heads, context, dropout, layer_drop=0, pre_norm=0, causal=0):
    def mlp(x):
        return linear(linear(x, next(weights)).relu(), next(weights))

    for branch in (lambda x: attention(x, weights, heads, context, causal), mlp):
        x = x + layer_norm(branch(x), weights, 0, 3) if pre_norm else layer_norm(x + branch(x), weights, 0, 3)
    return x


def conformer(x, weights, size, inner, heads, context, kernel, dropout, layer_drop=0):
    def feed_forward(x):
        return linear(F.silu(linear(layer_norm(x, weights, 0), next(weights))), next(weights))

    x = x + feed_forward(x) / 2
    x = x + attention(layer_norm(x, weights, 0), weights, heads, context)
    y = F.glu(linear(layer_norm(x, weights, 0), next(weights)), 0)
    y = conv(y.permute(1, 3, 0, 2), next(weights), next(weights), size, size, kernel, 1, -1).permute(2, 0, 3, 1)
    x = x + linear(F.silu(layer_norm(y, weights, 0)), next(weights))
    return layer_norm(x + feed_forward(x) / 2, weights, 0)


WEIGHTED = {"C": conv, "C1": conv, "C2": conv2, "AC": asymmetric, "L": linear}
OTHERS = {
    "V": view,
    "RO": lambda x, *order: x.permute(*order, *range(len(order), 4)),
    "PD": pad,
    "M": pooling(F.max_pool2d),
    "A": pooling(F.avg_pool2d),
    "LN": layer_norm,
    "BN": batch_norm,
    "GLU": F.glu,
    "LSM": F.log_softmax,
    "R": F.relu,
    "R6": F.relu6,
    "ELU": F.elu,
    "T": torch.tanh,
    "HT": F.hardtanh,
    "LG": torch.log,
    "PR": prelu,
    "SH": lambda x, beta=1: x * torch.sigmoid(beta * x),
    "POSEMB": lambda x, weights, *_: x + next(weights)[: x.shape[1]].T[:, :, None, None],
    "SINPOSEMB": sinusoids,
    "TDS": tds,
    "TR": transformer,
    "CFR": conformer,
    **dict.fromkeys(("DO", "SAUG", "PC"), lambda x, *_: x),
}
