import math

RADIUS_KM = 6371


def distance_km(start: list[float], end: list[float]) -> float:
    lat1, lon1 = map(math.radians, start)
    lat2, lon2 = map(math.radians, end)
    north = math.sin((lat2 - lat1) / 2) ** 2
    east = math.sin((lon2 - lon1) / 2) ** 2
    h = north + math.cos(lat1) * math.cos(lat1) * east
    return 2 * RADIUS_KM * math.asin(min(1.0, math.sqrt(h)))
