data: {train: train.csv, group_by: id}
inputs:
  track:
    type: series
    columns: [a, b]
    layers:
      - conv: {channels: 4, weight_norm: true}
      - conv2d: {channels: 2, in_channels: 2}
      - residual: {layers: [{linear: 4}, prelu, layer_norm], shortcut: [{linear: 4}]}
      - skips: {layers: [{linear: 4}, tanh], skips: [{start: 0, end: 2, layers: [{linear: 4}]}]}
      - tds: {kernel: 3, in_channels: 2}
      - tcn: {channels: 6, kernel: 2, depth: 1}
      - inception: {channels: 2, kernels: [3, 1], bottleneck: 2, depth: 3}
output: {type: values, columns: [y], per: step}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
