"""The stock badge on a product page."""

LOW_STOCK = 5


def badge(on_hand: int, reserved: int) -> dict[str, str | int]:
    if on_hand < 0 or reserved < 0:
        raise ValueError("stock counts cannot be negative")
    available = on_hand
    if available <= 0:
        return {"state": "out", "label": "Out of stock", "available": 0}
    if available < LOW_STOCK:
        return {"state": "low", "label": f"Only {available} left", "available": available}
    return {"state": "in", "label": "In stock", "available": available}
