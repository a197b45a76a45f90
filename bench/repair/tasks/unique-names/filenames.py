def unique_names(names: list[str]) -> list[str]:
    taken: set[str] = set()
    result = []
    for name in names:
        candidate = name
        number = 0
        if candidate in taken:
            number += 1
            candidate = f"{name} ({number})"
        taken.add(candidate)
        result.append(candidate)
    return result
