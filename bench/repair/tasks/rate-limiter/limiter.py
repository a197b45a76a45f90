from collections import deque


def admit(times: list[int], limit: int, window: int) -> list[bool]:
    recent: deque[int] = deque()
    verdicts = []
    for now in times:
        while recent and now - recent[0] > window:
            recent.popleft()
        allowed = len(recent) < limit
        if allowed:
            recent.append(now)
        verdicts.append(allowed)
    return verdicts
