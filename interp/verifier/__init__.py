"""VerifySteer: control how strict a step-by-step verifier is, for the samples that need it.

`fit` samples critiques, takes the states just before paragraphs that accept or reject a step, and
builds a strict and a lenient vector and a router. `run` checks solutions with them, in one
generation each. The public names are listed in `__init__.pyi`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
