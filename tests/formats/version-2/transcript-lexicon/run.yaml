data: {train: train.lst}
inputs:
  speech: {type: audio, features: {type: mfcc, filters: 6, coefficients: 4}, layers: [{conv: 6}, relu]}
output: {type: transcript, criterion: ctc, lexicon: lexicon.txt, search: {beam: 4}}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
