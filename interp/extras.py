"""Optional packages, imported when first needed."""

from importlib import import_module
from importlib.util import find_spec
from types import ModuleType

from interp.errors import InterpError


def require(module: str, extra: str) -> ModuleType:
    """Import `module`, or name the command that installs it."""
    package = module.partition(".")[0]
    if find_spec(package) is None:
        raise InterpError(
            f"This needs the package {package}; in interp's folder, run: pip install '.[{extra}]'"
        )
    return import_module(module)
