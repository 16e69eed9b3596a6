"""What can be set about training. docs/training.md gives the reasons for the defaults."""

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from agentbench.records import Record


class Lora(Record):
    rank: PositiveInt = 16
    alpha: PositiveInt = 32


class Sft(Record):
    steps: NonNegativeInt = 112
    epochs: PositiveFloat = 6  # ends the stage sooner where there are few traces
    traces: PositiveInt = 4  # a step
    learning_rate: PositiveFloat = 2e-3


class Grpo(Record):
    steps: NonNegativeInt = 4
    epochs: PositiveFloat = 3  # ends the stage sooner where there are few tasks
    tasks: PositiveInt = 8  # a step
    group: int = Field(default=4, ge=2)  # episodes a task
    max_tokens: PositiveInt | None = None  # sampled in one context; by default twice as many as in the longest trace
    temperature: PositiveFloat = 0.7
    learning_rate: PositiveFloat = 2e-4
    beta: NonNegativeFloat = 0.0  # the weight of the KL term, against the model as GRPO found it
    rehearse: NonNegativeInt = 0  # traces that each step also imitates, so that what SFT taught is kept
    validate_every: PositiveInt = 8  # steps


class Memory(Record):
    """These leave the gradient as it is, so a resumed training may change them."""

    tokens: PositiveInt = 1408  # in one backward pass, unless one trace alone is longer
    recompute: bool = False  # each layer's activations, in the backward pass
