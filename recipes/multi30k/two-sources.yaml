# English and French to German. `one-source.yaml` is the same without the French.
data:
  train: {english: ../data/multi30k/train.en.gz, french: ../data/multi30k/train.fr.gz, output: ../data/multi30k/train.de.gz}
  dev: {english: ../data/multi30k/val.en, french: ../data/multi30k/val.fr, output: ../data/multi30k/val.de}
  test:
    english: ../data/multi30k/test_2016_flickr.en
    french: ../data/multi30k/test_2016_flickr.fr
    output: ../data/multi30k/test_2016_flickr.de
inputs:
  english:
    type: text
    layers:
      - transformer: {size: 128, depth: 2}
  french: {type: text, share_layers_with: english}
output:
  type: text
  tokenizer: {type: sentencepiece, size: 6000}
  decoder: {depth: 2}
  share_embedding_with: [english, french]
train: {steps: 2000, batch_size: 64, optimizer: adamw, learning_rate: 0.004}
