# Spelled names, numbers and dates. With a hundred words in all, whole words are the best tokens.
data:
  train: ../data/an4/train.lst
  dev: ../data/an4/dev.lst
  test: ../data/an4/test.lst
inputs:
  speech:
    type: audio
    features: {type: mfsc, filters: 40, normalize: bands}
    layers:
      - spec_augment: {frequency_masks: 2, frequency_width: 8, time_masks: 2, time_width: 15}
      - conv: {channels: 160, kernel: 5, stride: 2}
      - batch_norm
      - relu
      - conv: {channels: 160, kernel: 5, stride: 2}
      - batch_norm
      - relu
      - &block
        residual:
          - conv: {channels: 160, kernel: 5}
          - batch_norm
          - relu
          - dropout: 0.2
      - *block
      - *block
      - *block
      - *block
output:
  type: transcript
  tokenizer: space
train:
  epochs: 60
  minutes: 9
  batch_size: 16
  learning_rate: 0.003
  weight_decay: 0.1
