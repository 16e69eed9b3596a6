"""The default sandbox. It never falls back to none: `require` raises if this one is missing."""

import sys

from agentbench.sandboxes.bubblewrap import Bubblewrap
from agentbench.sandboxes.docker import Docker

DefaultSandbox: type[Bubblewrap] | type[Docker] = Bubblewrap if sys.platform == "linux" else Docker
