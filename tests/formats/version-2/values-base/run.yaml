data: {train: train.csv, group_by: id, window: 4}
inputs:
  track: {type: series, columns: [a], base_model: {name: bolt, learn: 1}}
output: {type: values, horizon: 2, quantiles: [0.1, 0.9]}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
