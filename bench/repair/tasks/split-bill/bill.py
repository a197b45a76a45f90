def split_bill(cents: int, weights: list[int]) -> list[int]:
    if not weights:
        raise ValueError("nobody to pay")
    total = sum(weights)
    shares = [cents * weight // total for weight in weights]
    remainders = [cents * weight % total for weight in weights]
    order = sorted(range(len(weights)), key=lambda i: remainders[i])
    for i in order[: cents - sum(shares)]:
        shares[i] += 1
    return shares
