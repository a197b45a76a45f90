def weekly_pay(days: list[float], rate: float) -> float:
    regular = overtime = 0.0
    for hours in days:
        if hours < 0 or hours > 24:
            raise ValueError("impossible day")
        regular += min(hours, 8)
        overtime += max(hours - 8, 0)
    if regular > 40:
        overtime += regular - 40
        regular = 40
    return regular * rate + overtime * rate * 1.5
