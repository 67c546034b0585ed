data: {train: train.csv, group_by: id}
inputs:
  track: {type: series, columns: [a, b], layers: [{module: "net.py:Net"}]}
output: {type: classes, column: label, per: sequence, pooling: attention}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
