"""Hydra's config loader, made to compose a sweep's files once and not twice for every job."""

import secrets
from copy import deepcopy

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.override_parser.overrides_parser import OverridesParser
from omegaconf import DictConfig

MOST_KEPT = 64

# By sweep and by choice of files. It outlives the copies of the loader that a worker is sent.
_composed: dict[tuple[str, ...], DictConfig] = {}


class SweepLoader(ConfigLoaderImpl):
    def __init__(self, search: ConfigSearchPath) -> None:
        super().__init__(search)
        self.sweep = secrets.token_hex(8)

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        """Overrides that choose files are composed as Hydra does. Those of values are laid over."""
        parsed = OverridesParser.create().parse_overrides(sweep_overrides)
        choices = [each for each in parsed if self.repository.group_exists(each.key_or_group)]
        key = (self.sweep, *(each.input_line or "" for each in choices))
        if key not in _composed:
            if len(_composed) >= MOST_KEPT:
                _composed.clear()
            _composed[key] = super().load_sweep_config(master_config, list(key[1:]))
        config = deepcopy(_composed[key])
        self._apply_overrides_to_config([each for each in parsed if each not in choices], config)
        own, job = [each for each in parsed if not each.is_hydra_override()], config.hydra.job
        config.hydra.overrides.task = [each.input_line for each in own]
        naming = job.config.override_dirname
        job.override_dirname = get_overrides_dirname(
            own, naming.exclude_keys, naming.item_sep, naming.kv_sep
        )
        return config
