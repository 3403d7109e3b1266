"""Hydra's config groups, installed as qrl.conf."""
