data: {train: train.csv, group_by: id, window: 4}
inputs:
  track: {type: series, columns: [a, b], static: [label], layers: [{linear: 4}]}
output: {type: values, columns: [a], horizon: 2, quantiles: [0.1, 0.9], own_past: {size: 2, members: 2}}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
