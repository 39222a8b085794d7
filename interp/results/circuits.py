"""What the analyses below the layer find."""

from abc import abstractmethod
from typing import Literal

import numpy as np
import scipy
from numpy.typing import NDArray

from interp.results.drawing import Plot
from interp.results.record import Array, aligned


def margins(samples: NDArray[np.float64]) -> NDArray[np.float64]:
    """Half the width of the 95% t interval of the mean over the first axis. NaN for one sample."""
    if len(samples) < 2:
        return np.full(samples.shape[1:], np.nan)
    return scipy.stats.t.ppf(0.975, len(samples) - 1) * scipy.stats.sem(samples)


class _Analysis(Plot):
    format_version: Literal[1] = 1
    model: str


class Components(_Analysis):
    """A figure for each head and MLP, as a mean over items."""

    layers: tuple[int, ...]
    items: int
    values: Array
    """[layer, component]: each layer's heads in order, and then its MLP."""
    margins: Array
    """Half the width of each value's 95% interval. NaN with one item."""
    total: float
    """The whole that is being split. It is measured on its own, and not summed from the parts."""

    @property
    def heads(self) -> NDArray[np.float64]:
        """[layer, head]."""
        return self.values[:, :-1]

    @property
    def mlps(self) -> NDArray[np.float64]:
        return self.values[:, -1]

    @property
    def names(self) -> list[str]:
        """Those of `values`, row by row. "9.6" is head 6 of layer 9."""
        heads = range(self.heads.shape[1])
        return [name for n in self.layers for name in (*(f"{n}.{h}" for h in heads), f"MLP {n}")]

    def top(self, count: int = 10, *, mlps: bool = True) -> dict[str, float]:
        """The components that are largest in size, with their signs."""
        named = zip(self.names, self.values.ravel().tolist(), strict=True)
        kept = [(name, value) for name, value in named if mlps or not name.startswith("MLP")]
        return dict(sorted(kept, key=lambda pair: -abs(pair[1]))[:count])

    @property
    @abstractmethod
    def parts(self) -> dict[str, float]:
        """What `total` is made of."""

    def __repr__(self) -> str:
        parts = ", ".join(f"{name} {value:z.2f}" for name, value in self.parts.items())
        rows = [(name, f"{value:+.2f}") for name, value in self.top(5).items()]
        return f"{type(self).__name__} of {self.total:.2f}: {parts}\n{aligned(rows)}"


class Writers(Components, kind="writers"):
    """A coordinate at the last of `layers`, split among what wrote it."""

    paired: bool
    """Whether each figure is the reference prompts' minus the locked ones'."""
    embedding: float
    biases: float
    """Those of attention's outputs, which belong to no head."""
    edits: float
    """What active edits and hooks added."""

    @property
    def parts(self) -> dict[str, float]:
        others = {"embedding": self.embedding, "biases": self.biases, "edits": self.edits}
        # Without biases, rounding still leaves a trace between attention and its heads.
        visible = {name: v for name, v in others.items() if abs(v) > 1e-5 * abs(self.values).sum()}
        return {"heads": float(self.heads.sum()), "MLPs": float(self.mlps.sum()), **visible}


class Readers(Components, kind="readers"):
    """An edit's effect, split among what read it, in shares of the gap between the two runs."""

    edited: tuple[int, ...]
    direct: float
    """What reaches the unembedding through no head or MLP."""
    gap: float
    """The mean logit difference from the locked run to the reference run."""

    @property
    def unexplained(self) -> float:
        """The error of the integral, which falls with more steps."""
        return self.total - self.direct - float(self.values.sum())

    @property
    def parts(self) -> dict[str, float]:
        sums = {"heads": float(self.heads.sum()), "MLPs": float(self.mlps.sum())}
        return {**sums, "direct": self.direct, "unexplained": self.unexplained}


class Coordinates(_Analysis, kind="coordinates"):
    tokens: tuple[str, ...]
    values: Array
    """[layer, token]."""
    reference: Array | None
    locked: Array | None
    """[layer]: for fitted directions, the mean coordinates of the two runs' decision tokens."""

    @property
    def relative(self) -> NDArray[np.float64] | None:
        """`values`, scaled so that the locked mean is 0 and the reference mean 1 at each layer."""
        if self.reference is None or self.locked is None:
            return None
        distance = np.where(self.reference > self.locked, self.reference - self.locked, np.nan)
        return (self.values - self.locked[:, None]) / distance[:, None]

    def __repr__(self) -> str:
        return f"Coordinates({len(self.values)} layers, {len(self.tokens)} tokens)"


class LogitLens(_Analysis, kind="lens"):
    layers: tuple[int, ...]
    promoted: tuple[tuple[str, ...], ...]
    suppressed: tuple[tuple[str, ...], ...]
    """[layer, rank]: tokens, the most affected first."""
    promoted_logits: Array
    suppressed_logits: Array
    """Their logits, less the vocabulary's mean, for a state that is all this direction."""

    def __repr__(self) -> str:
        rows = [
            (str(layer), *(" ".join(map(repr, tokens)) for tokens in ends))
            for layer, *ends in zip(self.layers, self.promoted, self.suppressed, strict=True)
        ]
        return aligned([("layer", "promoted", "suppressed"), *rows])


class Patching(_Analysis, kind="patching"):
    item: str
    into: Literal["reference", "locked"]
    layers: tuple[int, ...]
    tokens: tuple[str, ...]
    """Those of the prompt that is patched into."""
    partners: tuple[str | None, ...]
    """For each, the other prompt's token whose state it is given."""
    shared: int
    """How many tokens the two prompts start with in common. Patching those changes nothing."""
    effects: Array
    """[layer, token]: the share of the gap that one patch closes. NaN without a partner."""
    gap: float
    """The logit difference between the two runs."""

    def __repr__(self) -> str:
        return (
            f"Patching({self.item!r} into {self.into}: {len(self.layers)} layers, "
            f"{len(self.tokens)} tokens, gap {self.gap:.2f})"
        )
