data:
  train: {words: train.src, again: train.src, output: train.tgt}
inputs:
  words: {type: text, embedding: 4, tokenizer: space, layers: [{gru: 4}]}
  again:
    type: text
    tokenizer: space
    layers: [{transformer: {size: 4, depth: 1, heads: 1, learned_positions: 3, first_position: 1}}]
output: {type: text, tokenizer: space, merge: time, decoder: {type: gru, size: 4, depth: 1, attention: additive}}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
