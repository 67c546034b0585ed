# Tomorrow's bike rentals by the hour. Score it with `seqwright backtest recipes/bikes/bikes.yaml --origins 92`.
data:
  train: ../data/bikes/hour.csv
  time: [dteday, hr]
  absent: zero
inputs:
  history:
    type: series
    columns: [cnt]
    known_ahead: [holiday, workingday, weathersit, temp, hum, windspeed]   # the measured weather stands in for a forecast
output:
  type: values
  horizon: 24
  quantiles: [0.1, 0.5, 0.9]
