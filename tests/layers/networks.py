"""Modules as users write them. Each mistake is on the line marked `# here`."""

import torch
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence


class Strided(nn.Module):
    def __init__(self, in_channels, size=4, kernel=5, stride=2, padding=1):
        super().__init__()
        self.conv = nn.Conv1d(in_channels, size, kernel, stride, padding)

    def forward(self, values, lengths):
        return self.conv(values.mT).mT.tanh()


class Packed(nn.Module):
    def __init__(self, input_size, bidirectional=True):
        super().__init__()
        self.lstm = nn.LSTM(input_size, 4, batch_first=True, bidirectional=bidirectional)

    def forward(self, values, lengths):
        packed = pack_padded_sequence(values, lengths.cpu(), batch_first=True, enforce_sorted=False)
        return pad_packed_sequence(self.lstm(packed)[0], batch_first=True)


class Attending(nn.Module):
    def __init__(self):
        super().__init__()
        self.score = nn.LazyLinear(1)

    def forward(self, values, lengths):
        padding = torch.arange(values.shape[1], device=values.device) >= lengths[:, None]
        return (self.score(values).masked_fill(padding[..., None], -torch.inf).softmax(1) * values).sum(1)


class Normed(nn.Module):
    """Its gain starts at zero, its bias is cancelled in training, and one weight is frozen."""

    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(nn.LazyConv1d(6, 1), nn.LazyBatchNorm1d(), nn.Dropout(0.5))
        self.gain = nn.Parameter(torch.zeros(()))
        self.frozen = nn.Parameter(torch.ones(()), requires_grad=False)

    def forward(self, values, lengths):
        return self.gain * self.layers(values.mT).mT, lengths


class Positioned(nn.Module):
    def __init__(self, in_features, positions=100):
        super().__init__()
        self.table = nn.Embedding(positions, in_features)
        self.block = nn.TransformerEncoderLayer(in_features, 2, 8, batch_first=True)

    def forward(self, values, lengths):
        steps = torch.arange(values.shape[1], device=values.device)
        return self.block(values + self.table(steps), src_key_padding_mask=steps >= lengths[:, None])


class Flattening(nn.Module):
    def __init__(self, in_features, window=24):
        super().__init__()
        self.linear = nn.Linear(in_features * window, 5)

    def forward(self, values, lengths):  # here
        return self.linear(values.flatten(1))


class BakedBatch(nn.Module):
    def forward(self, values, lengths):
        rows = values.flatten(0, 1)
        return rows.reshape(32, values.shape[1], values.shape[2])  # here


class Squeezing(nn.Module):
    def forward(self, values, lengths):
        return values[:, :1].squeeze().softmax(1)  # here


class WrongPermute(nn.Module):
    def forward(self, values, lengths):
        return values.permute(0, 2, 1, 3)  # here


class WrongWidth(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(11, 4)

    def forward(self, values, lengths):
        return self.linear(values)  # here


class ChannelsFirst(Strided):
    def forward(self, values, lengths):  # here
        return self.conv(values.mT)


class StaleLengths(Strided):
    def forward(self, values, lengths):  # here
        return super().forward(values, lengths), lengths


class ReturningState(Packed):
    def forward(self, values, lengths):  # here
        return self.lstm(values)


class WithoutLengths(nn.Module):
    def forward(self, values):  # here
        return values


class Upsampling(nn.Module):
    def forward(self, values, lengths):  # here
        return values.repeat_interleave(2, 1)


class InPlace(nn.Module):
    def forward(self, values, lengths):  # here
        return values.sigmoid().mul_(2)


class FailingToStart(nn.Module):
    def __init__(self):
        super().__init__()
        self.attention = nn.MultiheadAttention(7, 2)  # here


class FailingInTraining(nn.Module):
    def forward(self, values, lengths):
        return values * self.noise if self.training else values  # here


class TimeFirst(nn.Module):
    def __init__(self, input_size):
        super().__init__()
        self.gru = nn.GRU(input_size, 4)

    def forward(self, values, lengths):  # here
        return self.gru(values)[0]


class SoftmaxOverTime(nn.Module):
    def forward(self, values, lengths):  # here
        return values.softmax(1)


class MeanOverTime(nn.Module):
    def forward(self, values, lengths):  # here
        return values.mean(1)


class Unpacked(Packed):
    def forward(self, values, lengths):  # here
        return self.lstm(values)[0]


class UnusedBias(Strided):
    def __init__(self, in_channels):
        super().__init__(in_channels)
        self.b1 = nn.Parameter(torch.zeros(4))

    def forward(self, values, lengths):  # here
        return super().forward(values, lengths)


class PlainList(nn.Module):
    def __init__(self, in_features):  # here
        super().__init__()
        self.stack = [nn.Linear(in_features, 4)]

    def forward(self, values, lengths):
        return self.stack[0](values)
