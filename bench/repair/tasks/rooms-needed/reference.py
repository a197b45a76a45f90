def rooms_needed(meetings: list[list[int]]) -> int:
    events = [(start, 1) for start, _ in meetings]
    events += [(end, -1) for _, end in meetings]
    most = in_use = 0
    for _, change in sorted(events):
        in_use += change
        most = max(most, in_use)
    return most
