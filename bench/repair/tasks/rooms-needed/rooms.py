def rooms_needed(meetings: list[list[int]]) -> int:
    most = 0
    for start, end in meetings:
        clashes = 0
        for other_start, other_end in meetings:
            if other_start < end and start < other_end:
                clashes += 1
        most = max(most, clashes)
    return most
