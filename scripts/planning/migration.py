"""Lets a folder from 0.1.0 go on under the same command, though what two of its defaults mean has changed since."""

import logging
from pathlib import Path
from typing import Any

from agentbench.store import stored_config

_FIRST_SHOP_HASH = "3e30be425b4d62f3"
_FIRST_SFT_STEPS = 112


def as_begun(arguments: dict[str, Any]) -> dict[str, Any]:
    """Return a command's arguments, with the suite and the default that its `out` was begun with."""
    stored = stored_config(Path(arguments["out"])) if arguments.get("out") else None
    if stored is None:
        return arguments
    earlier: dict[str, Any] = {}
    if arguments.get("suite") == "shop" and (stored.get("provenance") or {}).get("suite_hash") == _FIRST_SHOP_HASH:
        earlier["suite"] = "shop-v1"
    if (stored.get("sft") or {}).get("steps") == _FIRST_SFT_STEPS:
        from agentbench.training.config import SftSettings

        if (sft := arguments.get("sft") or SftSettings()).steps == SftSettings().steps:
            earlier["sft"] = sft.model_copy(update={"steps": _FIRST_SFT_STEPS})
    if earlier:
        logging.getLogger("agentbench").info(
            f"{arguments['out']} keeps the {' and '.join(earlier)} that it began with."
        )
    return arguments | earlier
