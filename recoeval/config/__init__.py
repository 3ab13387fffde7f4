"""From Hydra configs and overrides to validated jobs. The only importer of Hydra."""
