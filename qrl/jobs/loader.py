"""Hydra's config loader, with a sweep's jobs composed from one another."""

from hydra._internal.config_loader_impl import ConfigLoaderImpl


class SweepLoader(ConfigLoaderImpl):
    pass
