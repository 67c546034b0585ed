data: {train: train.lst}
inputs:
  speech: {type: audio, features: {filters: 6}, layers: [{conv: 6}, relu]}
output: {type: transcript, criterion: asg, language_model: {order: 2}, search: {beam: 4}}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
