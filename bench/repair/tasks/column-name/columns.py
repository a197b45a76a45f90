from string import ascii_uppercase


def column_name(number: int) -> str:
    if number < 1:
        raise ValueError("columns start at 1")
    name = ""
    while number > 0:
        number, letter = divmod(number - 1, 26)
        name = name + ascii_uppercase[letter]
    return name
