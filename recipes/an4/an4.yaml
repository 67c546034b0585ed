# Spelled names, numbers and dates. With a hundred words in all, whole words are the best tokens.
data:
  train: ../data/an4/train.lst
  dev: ../data/an4/dev.lst
  test: ../data/an4/test.lst
inputs:
  speech:
    type: audio
    features: {type: mfsc, filters: 40, normalize: utterance}
    speed_perturbation: 0.2
    layers:
      - spec_augment: {frequency_masks: 2, frequency_width: 6, time_masks: 2, time_width: 8}
      - conv: {channels: 160, kernel: 5, stride: 2}
      - batch_norm
      - relu
      - conv: {channels: 160, kernel: 5, stride: 3}
      - batch_norm
      - relu
      - &block
        residual:
          - conv: {channels: 160, kernel: 5}
          - batch_norm
          - relu
          - dropout: 0.3
      - *block
      - *block
      - *block
output:
  type: transcript
  tokenizer: space
  language_model: train           # 3-grams of the training transcripts, with their weight tuned on dev
train:
  epochs: 160
  batch_size: 16
  optimizer: adamw
  learning_rate: 0.003
  weight_decay: 0.2
  evaluate_every: 530
