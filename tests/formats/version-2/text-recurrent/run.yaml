data:
  train: {words: train.src, listed: train.src, output: train.tgt}
inputs:
  words:
    type: text
    embedding: 4
    tokenizer: {type: vocabulary, path: pieces.txt, sentencepiece_model: pieces.model}
    layers: [{lstm: 4}]
  listed: {type: text, embedding: 4, tokenizer: {type: vocabulary, path: vocabulary.txt}, layers: [{lstm: 4}]}
output: {type: text, embedding: 4, tokenizer: space, decoder: {type: lstm, size: 4, depth: 1}}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
