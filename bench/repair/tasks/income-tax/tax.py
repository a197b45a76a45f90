BANDS = [(12_000, 0.0), (50_000, 0.2), (125_000, 0.4), (float("inf"), 0.45)]


def income_tax(income: float) -> float:
    if income < 0:
        raise ValueError("negative income")
    tax = 0.0
    lower = 0.0
    for upper, rate in BANDS:
        if income <= lower:
            break
        tax += (min(income, upper) - lower) * rate
        lower += upper
    return tax
