"""The real sandbox, for tests that skip where it cannot run."""

import pytest

from interp.errors import InterpError
from interp.grading.sandbox import Limits, Sandbox


def working(**limits):
    try:
        return Sandbox(Limits(**limits))
    except InterpError as error:
        pytest.skip(str(error))
