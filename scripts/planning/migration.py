"""Resumes a folder from 0.1.0 with the defaults of that release, some of which have changed since."""

import logging
from pathlib import Path
from typing import Any

from agentbench.store import stored_config
from agentbench.training.config import GrpoSettings, SftSettings

_FIRST_SHOP_HASH = "3e30be425b4d62f3"


def with_original_defaults(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return a command's arguments, with the suite and the defaults that its `out` was begun with."""
    stored = stored_config(Path(arguments["out"])) if arguments.get("out") else None
    if stored is None:
        return arguments
    earlier: dict[str, Any] = {}
    if arguments.get("suite") == "shop" and (stored.get("provenance") or {}).get("suite_hash") == _FIRST_SHOP_HASH:
        earlier["suite"] = "shop-v1"
    if stored.get("command") in ("train", "loop") and stored.get("generate") is None:
        earlier["generate"] = None
        if stored["command"] == "loop":
            earlier["hold_out"] = bool(stored.get("hold_out"))
        for key, defaults in (("sft", SftSettings()), ("grpo", GrpoSettings())):
            given = arguments.get(key) or defaults
            unset = {
                name: value for name, value in stored[key].items() if getattr(given, name) == getattr(defaults, name)
            }
            earlier[key] = given.model_copy(update=unset)
    if earlier:
        logging.getLogger("agentbench").info(f"{arguments['out']} keeps the settings that it began with.")
    return arguments | earlier
