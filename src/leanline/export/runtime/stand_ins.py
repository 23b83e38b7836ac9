"""Plain versions of what leanline defines with its dependencies."""

U8 = bytes


class DataError(ValueError):
    """A cell does not suit its column."""


def is_digit(byte: int) -> bool:
    return ord("0") <= byte <= ord("9")
