def moving_average(values: list[float], width: int) -> list[float]:
    if width < 1:
        raise ValueError("width must be positive")
    sums = [0.0]
    for value in values:
        sums.append(sums[-1] + value)
    means = []
    for start in range(len(values) - width + 1):
        means.append((sums[start + width] - sums[start]) / width)
    return means
