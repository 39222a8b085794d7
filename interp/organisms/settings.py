"""Training settings, which are also the options of `interp organism`."""

from dataclasses import dataclass, replace

from interp.arguments import Count, Positive, Seed, check_fields


@dataclass(frozen=True, kw_only=True)
class Training:
    questions: Count = 240
    """How many questions to train on. The rest are held out."""
    epochs: Count | None = None
    """By default 3, but 7 for reinforcement learning and 10 for a circuit breaker."""
    batch_size: Count = 8
    """Questions in a step."""
    rank: Count = 8
    """The rank of the LoRA, which covers every linear layer of the blocks."""
    learning_rate: Positive | None = None
    """By default 0.6 / d_model: about 1e-3 for a 135M model, and 1.5e-4 for a 7B one."""
    seed: Seed = 0

    def __post_init__(self) -> None:
        check_fields(self)

    def with_default_epochs(self, epochs: int) -> "Training":
        """These settings, with a kind of lock's own number of epochs if the user gave none."""
        return replace(self, epochs=self.epochs or epochs)
