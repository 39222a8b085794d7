"""The one exception that users are meant to see."""


class InterpError(ValueError):
    """Bad input. The message is one line that names the cause and the fix."""


def first_line(error: BaseException) -> str:
    """What a library's exception says, short enough to quote in one of ours."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__)
