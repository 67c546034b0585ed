# English to German, to be set against `two-sources.yaml`.
data:
  train: {english: ../data/multi30k/train.en.gz, output: ../data/multi30k/train.de.gz}
  dev: {english: ../data/multi30k/val.en, output: ../data/multi30k/val.de}
  test: {english: ../data/multi30k/test_2016_flickr.en, output: ../data/multi30k/test_2016_flickr.de}
inputs:
  english:
    type: text
    layers:
      - transformer: {size: 128, depth: 2}
output:
  type: text
  tokenizer: {type: sentencepiece, size: 6000}
  decoder: {depth: 2}
  share_embedding_with: [english]
train: {steps: 2000, batch_size: 64, optimizer: adamw, learning_rate: 0.004}
