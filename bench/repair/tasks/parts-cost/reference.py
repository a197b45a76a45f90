from typing import Any


def total_cost(part: dict[str, Any]) -> int:
    """Parts nest to any depth."""
    each: int = part["cost"]
    for child in part.get("parts", []):
        each += total_cost(child)
    quantity: int = part.get("quantity", 1)
    return each * quantity
