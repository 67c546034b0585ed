data: {train: train.src}
output: {type: text, tokenizer: space, decoder: {size: 4, depth: 1, heads: 1}, search: {length_allowance: 4}}
run_dir: .
train: {steps: 40, evaluate_every: 40, learning_rate: 0.02, moving_average: 0.9}
