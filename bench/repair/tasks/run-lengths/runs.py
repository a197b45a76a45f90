from collections.abc import Iterator


def run_lengths(text: str) -> Iterator[tuple[str, int]]:
    current = ""
    count = 0
    for char in text:
        if char == current:
            count += 1
            continue
        if count:
            yield current, count
        current, count = char, 1
