data:
  train: {words: train.src, output: train.tgt}
inputs:
  words: {type: text, embedding: 4, tokenizer: space, layers: [{lstm: 4}]}
output: {type: text, tokenizer: space, decoder: {type: lstm, size: 4, attention: monotonic, attention_after: first}}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
