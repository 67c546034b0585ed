data: {train: train.csv, group_by: id}
inputs:
  first: {type: series, columns: [a], layers: [{linear: 4}, {pool: attention}]}
  second: {type: series, columns: [b], join: first}
output: {type: classes, column: label, separator: e, per: sequence}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
