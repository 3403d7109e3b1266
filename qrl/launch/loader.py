"""Hydra's config loader, made to compose a sweep's files once and not twice for every job."""

import secrets
from copy import deepcopy

from hydra._internal.config_loader_impl import ConfigLoaderImpl, get_overrides_dirname
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, open_dict

MOST_KEPT = 64

# By sweep and by choice of files: a config, and the same without Hydra's own part. It outlives the
# copies of the loader that a worker is sent.
_composed: dict[tuple[str, ...], tuple[DictConfig, DictConfig]] = {}


class SweepLoader(ConfigLoaderImpl):
    """Overrides that choose files are composed as Hydra does. Those of values are laid over."""

    def __init__(self, search: ConfigSearchPath) -> None:
        super().__init__(search)
        self.sweep = secrets.token_hex(8)

    def load_sweep_config(
        self, master_config: DictConfig, sweep_overrides: list[str]
    ) -> DictConfig:
        parsed = OverridesParser.create().parse_overrides(sweep_overrides)
        config = self._laid_over(master_config, parsed, whole=True)
        own, job = [each for each in parsed if not each.is_hydra_override()], config.hydra.job
        config.hydra.overrides.task = [each.input_line for each in own]
        naming = job.config.override_dirname
        job.override_dirname = get_overrides_dirname(
            own, naming.exclude_keys, naming.item_sep, naming.kv_sep
        )
        return config

    def load_task_config(self, master: DictConfig, overrides: list[str]) -> DictConfig:
        """A job's config without Hydra's own part, which is most of the work of copying it."""
        parsed = OverridesParser.create().parse_overrides(overrides)
        return self._laid_over(
            master, [each for each in parsed if not each.is_hydra_override()], whole=False
        )

    def _laid_over(self, master: DictConfig, overrides: list[Override], whole: bool) -> DictConfig:
        choices = [each for each in overrides if self.repository.group_exists(each.key_or_group)]
        key = (self.sweep, *(each.input_line or "" for each in choices))
        if key not in _composed:
            if len(_composed) >= MOST_KEPT:
                _composed.clear()
            composed = super().load_sweep_config(master, list(key[1:]))
            with open_dict(own := deepcopy(composed)):
                del own["hydra"]
            _composed[key] = composed, own
        config = deepcopy(_composed[key][not whole])
        self._apply_overrides_to_config([each for each in overrides if each not in choices], config)
        return config
