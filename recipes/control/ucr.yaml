# Six kinds of control chart, in the UCR archive's split. The network and the schedule are the defaults.
data:
  train: ../data/synthetic_control/train.csv
  test: ../data/synthetic_control/test.csv
  group_by: id
inputs:
  chart: {type: series}
output: {type: classes, column: label}
