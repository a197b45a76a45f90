def normalise(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError("not absolute")
    parts: list[str] = []
    for part in path.split("/"):
        if part == "..":
            if parts:
                parts.pop()
        elif part not in ("", "."):
            parts.append(part)
    return "/" + "/".join(parts)
