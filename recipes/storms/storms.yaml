# Where an Atlantic storm will be in 24 hours.
data:
  train: ../data/hurdat2/train.csv
  dev: ../data/hurdat2/dev.csv
  test: ../data/hurdat2/test.csv
  group_by: id
  time: time
inputs:
  track:
    type: series
    columns: [lat, lon, wind, pressure, dlat_6h, dlon_6h]
    layers:                       # causal: a row's target stands four rows later
      - lstm: {size: 64}
output:
  type: values
  columns: [lat_24h, lon_24h]
  per: step
  relative_to: [lat, lon]
  loss: distance
  metrics: [haversine_km]
train:                            # short, as the network soon learns the training storms by heart
  epochs: 30
  batch_size: 16
  learning_rate: 0.003
  weight_decay: 0.5
