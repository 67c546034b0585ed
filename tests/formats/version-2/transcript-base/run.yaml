data: {train: train.lst}
inputs:
  speech: {type: audio, base_model: wav2vec2, layers: [{linear: 4}]}
output: {type: transcript}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
