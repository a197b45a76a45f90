def cost_of_sale(lots: list[list[int]], quantity: int) -> int:
    remaining = quantity
    cost = 0
    for units, unit_cost in lots:
        taken = min(units, quantity)
        cost += taken * unit_cost
        remaining -= taken
        if remaining <= 0:
            break
    if remaining > 0:
        raise ValueError("not enough stock")
    return cost
