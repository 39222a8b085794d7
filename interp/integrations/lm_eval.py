"""lm-evaluation-harness's own command line, with the model `interp` added.

The harness looks for no plug-ins, so run it as `python -m interp.integrations.lm_eval`.
"""

import sys

from interp.errors import InterpError
from interp.extras import require


def register() -> None:
    """Make `model="interp"` known to the harness in this process."""
    # The harness lists its own models only if its registry is empty, so they have to go first.
    require("lm_eval.models", "lm-eval")
    registry = require("lm_eval.api.registry", "lm-eval").model_registry
    if "interp" not in registry:
        registry.register("interp", target="interp.integrations.lm_eval_model:EditedLM")


def main() -> int:
    try:
        register()
        require("lm_eval.__main__", "lm-eval").cli_evaluate()
    except InterpError as error:
        print("interp:", error, file=sys.stderr)
        return 1
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
