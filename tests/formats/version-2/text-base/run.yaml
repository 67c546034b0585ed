data:
  train: {words: train.src, output: train.tgt}
inputs:
  words: {type: text, base_model: {name: t5, learn: lora, lora_rank: 2}}
output: {type: text, search: {length_allowance: 4}}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
