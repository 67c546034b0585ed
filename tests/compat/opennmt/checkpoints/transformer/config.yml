data:
  eval_features_file: words.txt
  eval_labels_file: reversed.txt
  source_vocabulary: unknown.vocab
  target_vocabulary: words.vocab
  train_features_file: words.txt
  train_labels_file: reversed.txt
infer:
  batch_size: 24
  with_scores: true
model_dir: transformer
params:
  learning_rate: 0.03
  maximum_decoding_length: 12
  optimizer: Adam
score:
  with_alignments: soft
train:
  batch_size: 24
  keep_checkpoint_max: 1
  length_bucket_width: null
  max_step: 60
