# The same charts, as the example of DL4J writes and splits them. The network and the schedule are the defaults.
data:
  train: {chart: files/train/features, output: files/train/labels}
  test: {chart: files/test/features, output: files/test/labels}
inputs:
  chart: {type: series}
output: {type: classes}
