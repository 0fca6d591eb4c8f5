"""Which text of each key is in force: the ConfigMap's if it is good, and otherwise the last good one."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from cotenant.policy.config.config_keys import CONFIG_KEYS
from cotenant.policy.config.config_map import ConfigCheck, KeyConfig, check_config


@dataclass(frozen=True)
class ConfigInForce:
    check: ConfigCheck
    keys: dict[str, KeyConfig]  # A bad key with no last good text is missing: nodes keep what they have.
    last_good: dict[str, str]  # To store. It is the user's own text, so that any later release can read it.


def config_in_force(
    data: Mapping[str, str], last_good: Mapping[str, str], binary_keys: Collection[str] = ()
) -> ConfigInForce:
    check = check_config(data, binary_keys)
    kept = {name: last_good[name] for name in CONFIG_KEYS if name not in check.good and name in last_good}
    fallbacks = {name: config for name, config in check_config(kept).good.items() if name in kept}
    good = {name: data[name] for name in check.good if name in data}
    return ConfigInForce(check, check.good | fallbacks, good | kept)
