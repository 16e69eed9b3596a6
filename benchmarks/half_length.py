"""How often the 95% interval of the half length holds the true one, on the lengths of `suite=chain`.

python benchmarks/half_length.py
"""

from collections.abc import Callable

import numpy as np

from agentbench.scoring.horizon.curve import fit_half_length

LENGTHS = (2, 3, 5, 8, 12, 20, 32, 50)
DRAWS = 200
TASKS = 20  # of each length
# The chance of success at a multiple of the half length.
SHAPES: dict[str, Callable[[float], float]] = {
    "logistic": lambda times: 1 / (1 + times**2),
    "each step as risky as the last": lambda times: 0.5**times,
    "later steps riskier": lambda times: 0.5 ** (times**2),
    "a quarter fail at any length, which is no fitted shape": lambda times: 0.75 / (1 + times**3 / 2),
}


def coverage(shape: Callable[[float], float], half: float) -> float:
    rng, held = np.random.default_rng(0), 0
    for _ in range(DRAWS):
        estimate = fit_half_length({length: (rng.random(TASKS) < shape(length / half)).tolist() for length in LENGTHS})
        held += (estimate.low or 0) <= half <= (estimate.high or np.inf)
    return held / DRAWS


if __name__ == "__main__":
    for name, shape in SHAPES.items():
        cells = ", ".join(f"{coverage(shape, half):.1%} at {half}" for half in (4, 10, 25))
        print(f"{name}: {cells}", flush=True)
