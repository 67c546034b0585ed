data: {train: train.csv, group_by: id}
inputs:
  track: {type: series, columns: [a, b], categorical: [label], layers: [{lstm: 4}]}
output: {type: values, columns: [y], per: step, relative_to: [a]}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
