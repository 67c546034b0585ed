# Image descriptions, English to German.
data:
  train: {english: ../data/multi30k/train.en.gz, output: ../data/multi30k/train.de.gz}
  dev: {english: ../data/multi30k/val.en, output: ../data/multi30k/val.de}
  test: {english: ../data/multi30k/test_2016_flickr.en, output: ../data/multi30k/test_2016_flickr.de}
inputs:
  english:
    type: text
    tokenizer: {type: sentencepiece, size: 6000}
    layers:
      - transformer: {size: 128, depth: 4, heads: 4, dropout: 0.2}
output:
  type: text
  decoder: {depth: 4, heads: 4, dropout: 0.2}
  share_embedding_with: [english]
train:
  epochs: 34
  batch_size: 1400
  batch_unit: tokens
  optimizer: adamw
  learning_rate: 0.004
  weight_decay: 0.05
  select_by: last
