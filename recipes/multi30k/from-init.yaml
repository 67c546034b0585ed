# Image descriptions, English to German. But for the epochs, this is what `init` writes for these files.
data:
  train: {english: ../data/multi30k/train.en.gz, output: ../data/multi30k/train.de.gz}
  dev: {english: ../data/multi30k/val.en, output: ../data/multi30k/val.de}
  test: {english: ../data/multi30k/test_2016_flickr.en, output: ../data/multi30k/test_2016_flickr.de}
inputs:
  english:
    type: text
    layers:
      - transformer: {depth: 4, dropout: 0.2}
output:
  type: text
  tokenizer: {type: sentencepiece, size: 5000}
  share_embedding_with: [english]
  decoder: {depth: 4, dropout: 0.2}
train:
  epochs: 20
  batch_size: 2048
  batch_unit: tokens
