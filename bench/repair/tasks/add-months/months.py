import calendar


def add_months(year: int, month: int, day: int, count: int) -> tuple[int, int, int]:
    index = year * 12 + (month - 1) + count
    new_year = index // 12
    new_month = index % 12 + 1
    last_day = calendar.monthrange(year, new_month)[1]
    return new_year, new_month, min(day, last_day)
