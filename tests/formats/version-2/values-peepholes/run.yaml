data: {train: train.csv, group_by: id}
inputs:
  track: {type: series, columns: [a, b], layers: [{lstm: {size: 3, peepholes: true}}]}
output: {type: values, columns: [y], per: step}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
