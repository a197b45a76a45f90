def monthly_payment(principal: float, yearly_percent: float, years: int) -> float:
    if years < 1:
        raise ValueError("term too short")
    months = years * 12
    rate = yearly_percent / 100
    if rate == 0:
        return principal / years
    growth = (1 + rate) ** months
    return principal * rate * growth / (growth - 1)
