"""Rounding to significant digits, for numbers that are stored or shown."""


def significant(value: float, digits: int) -> float:
    return float(f"{value:.{digits}g}")
