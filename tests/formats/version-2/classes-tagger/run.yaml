data:
  train: {words: train.src, again: train.src, output: train.tgt}
inputs:
  words: {type: text, embedding: 2, spelling: {size: 2, embedding: 2}, layers: [{gru: {size: 6, residual: true}}]}
  again: {type: text, join: words, spelling: {by: lstm, size: 2, embedding: 2, longest_word: 2, alone: true}}
output: {type: classes, per: step, crf: true}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
