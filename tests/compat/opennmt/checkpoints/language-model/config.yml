data:
  eval_features_file: words.txt
  sequence_controls:
    end: true
    start: true
  train_features_file: words.txt
  vocabulary: words.vocab
infer:
  batch_size: 1
  with_scores: false
model_dir: language-model
params:
  learning_rate: 0.03
  maximum_decoding_length: 12
  optimizer: Adam
score:
  with_alignments: null
train:
  batch_size: 24
  keep_checkpoint_max: 1
  length_bucket_width: null
  max_step: 60
