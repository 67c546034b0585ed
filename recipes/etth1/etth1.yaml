# Four days ahead for seven hourly readings of a transformer, in the standard split.
data:
  train: ../data/etth1/ETTh1.csv
  time: date
  window: 512
  split: [8640, 2880, 2880]
inputs:
  history: {type: series, layers: []}    # each column from its own past: on dev, mixing them only hurt
output:
  type: values
  horizon: 96
  scaling: global
  own_past: {size: 16}
  metrics: [scaled_mse, scaled_mae]
train:
  epochs: 3
  learning_rate: 0.0002
