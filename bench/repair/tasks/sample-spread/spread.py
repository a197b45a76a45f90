import math


def spread(values: list[float]) -> tuple[float, float]:
    n = len(values)
    if n < 2:
        raise ValueError("need two values")
    mean = sum(values) / n
    squares = sum((value - mean) ** 2 for value in values)
    return mean, math.sqrt(squares / n - 1)
