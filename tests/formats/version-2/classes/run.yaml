data: {train: train.csv, group_by: id}
inputs:
  track: {type: series, columns: [a, b], layers: [{conv: 4}, batch_norm, relu]}
output: {type: classes, column: label, per: sequence}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
