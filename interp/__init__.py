"""Residual-stream interventions on TransformerLens: reference grafting and VerifySteer.

The public names are listed in `__init__.pyi`. They load on first use, so that importing the
package does not import torch.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
