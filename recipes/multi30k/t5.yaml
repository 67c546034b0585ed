# The same task from T5, for a quarter of the default steps.
data:
  train: {english: ../data/multi30k/train.en.gz, output: ../data/multi30k/train.de.gz}
  dev: {english: ../data/multi30k/val.en, output: ../data/multi30k/val.de}
  test: {english: ../data/multi30k/test_2016_flickr.en, output: ../data/multi30k/test_2016_flickr.de}
inputs:
  english: {type: text, base_model: "hf:google-t5/t5-small"}
output: {type: text}
train: {steps: 400}
