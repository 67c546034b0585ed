data:
  train: {words: train.src, output: train.tgt}
  clean: [copied, garbled]
inputs:
  words: {type: text, tokenizer: space, layers: [{transformer: {size: 4, depth: 1, heads: 1}}]}
output:
  type: text
  tokenizer: space
  decoder: {size: 4, depth: 1, heads: 1}
  search: {glossary: {a: [c, b]}, prefix: a, no_repeat_ngram: 3, keep_markup: true}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
