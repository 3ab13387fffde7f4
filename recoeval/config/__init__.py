"""Turns Hydra configs and overrides into validated jobs. No other package imports Hydra."""
