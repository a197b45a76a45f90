def integer_root(n: int, k: int) -> int:
    if n < 0 or k < 1:
        raise ValueError("out of range")
    low, high = 0, n
    while low < high:
        middle = (low + high + 1) // 2
        if middle**k <= n:
            low = middle
        else:
            high = middle - 1
    return low
