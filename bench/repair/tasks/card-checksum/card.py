def check_digit(number: str) -> int:
    digits = number.replace(" ", "")
    if not digits.isdigit():
        raise ValueError("digits only")
    total = 0
    for position, char in enumerate(digits):
        digit = int(char)
        if position % 2 == 0:
            digit *= 2
            if digit > 9:
                digit -= 9
        total += digit
    return (10 - total % 10) % 10
