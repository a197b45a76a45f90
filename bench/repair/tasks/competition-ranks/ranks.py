def ranks(scores: dict[str, int]) -> dict[str, int]:
    ordered = sorted(scores.items(), key=lambda item: -item[1])
    result: dict[str, int] = {}
    previous: int | None = None
    rank = 0
    for index, (name, score) in enumerate(ordered):
        if score != previous:
            rank = index
            previous = score
        result[name] = rank
    return result
