def merge_bookings(bookings: list[list[int]]) -> list[tuple[int, int]]:
    merged: list[tuple[int, int]] = []
    for start, end in sorted(bookings):
        if merged and start <= merged[-1][1]:
            first, last = merged.pop()
            merged.append((first, end))
        else:
            merged.append((start, end))
    return merged
