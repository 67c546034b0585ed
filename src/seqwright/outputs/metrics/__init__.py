"""The metrics of each kind of prediction are plain functions of predictions and targets."""
