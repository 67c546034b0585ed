data:
  train: {words: train.src, output: train.tgt}
inputs:
  words: {type: text, tokenizer: space, layers: [{transformer: {size: 8, depth: 1, heads: 2}}]}
output: {type: text, decoder: {depth: 1, heads: 2}, share_embedding_with: [words]}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
