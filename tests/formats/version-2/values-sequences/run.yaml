data: {train: train.csv, group_by: id}
inputs:
  track:
    type: series
    columns: [a, b]
    layers:
      - lstm: {size: 2, depth: 2, bidirectional: true, biases: 1}
      - gru: 4
      - rnn: 4
      - learned_positions: {length: 10}
      - transformer: {size: 4, depth: 1, heads: 1, sinusoids: false, relative_distance: 2, norm: post}
      - relative_transformer: {heads: 1, context: 2}
      - conformer: {heads: 1, context: 2, kernel: 3}
output: {type: values, columns: [y], per: step}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
