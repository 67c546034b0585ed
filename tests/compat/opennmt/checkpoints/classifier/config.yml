data:
  eval_features_file: long.txt
  eval_labels_file: classes.txt
  source_vocabulary: letters.vocab
  target_vocabulary: tags.vocab
  train_features_file: long.txt
  train_labels_file: classes.txt
infer:
  batch_size: 24
  with_scores: false
model_dir: classifier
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
