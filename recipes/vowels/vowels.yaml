# Which of nine men spoke. The network and the schedule are the defaults.
data:
  train: ../data/japanese_vowels/train.csv
  test: ../data/japanese_vowels/test.csv
  group_by: id
inputs:
  frames: {type: series}
output: {type: classes, column: label}
