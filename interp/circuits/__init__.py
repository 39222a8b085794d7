"""Below the layer: the heads and MLPs that write a direction and read it, and where it travels."""

from interp.circuits.bridging import bridge
from interp.circuits.lens import logit_direction, logit_lens
from interp.circuits.patching import patch
from interp.circuits.reading import readers
from interp.circuits.stream import coordinates
from interp.circuits.writing import writers

__all__ = ["bridge", "coordinates", "logit_direction", "logit_lens", "patch", "readers", "writers"]
