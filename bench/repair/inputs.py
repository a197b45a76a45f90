"""The inputs of each task: a seeded generator of argument lists, and a few edge cases."""

import calendar
import math
from collections.abc import Callable, Sequence
from itertools import accumulate
from random import Random
from typing import Any

Args = list[Any]
Generator = Callable[[Random], Args]


def some(r: Random, fewest: int, most: int, make: Callable[[], Any]) -> list[Any]:
    return [make() for _ in range(r.randint(fewest, most))]


def ints(r: Random, fewest: int, most: int, low: int, high: int) -> list[int]:
    return some(r, fewest, most, lambda: r.randint(low, high))


def picks(r: Random, fewest: int, most: int, choices: Sequence[Any]) -> list[Any]:
    return r.choices(choices, k=r.randint(fewest, most))


def text(r: Random, fewest: int, most: int, alphabet: Sequence[str]) -> str:
    return "".join(picks(r, fewest, most, alphabet))


def real(r: Random, low: float, high: float) -> float:
    return round(r.uniform(low, high), 2)


def spans(r: Random) -> Args:
    return [[[start, start + r.randint(1, 9)] for start in ints(r, 1, 7, 0, 24)]]


def date_and_months(r: Random) -> Args:
    year, month = r.randint(1996, 2032), r.randint(1, 12)
    last = calendar.monthrange(year, month)[1]
    return [year, month, r.choice([r.randint(1, last), last]), r.randint(-40, 40)]


def land(r: Random) -> Args:
    width = r.randint(1, 6)
    return [some(r, 1, 6, lambda: text(r, width, width, "#."))]


def tree(r: Random, depth: int = 3) -> dict[str, Any]:
    leaves = [None, 0, 1, 30, True, False, "", "on", [], [1, 2]]
    return {
        key: tree(r, depth - 1) if depth > 1 and r.random() < 0.35 else r.choice(leaves)
        for key in r.sample(["db", "log", "port", "tls"], r.randint(1, 3))
    }


def part(r: Random, depth: int = 2) -> dict[str, Any]:
    made: dict[str, Any] = {"cost": r.randint(0, 90)}
    if r.random() < 0.75:
        made["quantity"] = r.randint(0, 5)
    if depth and r.random() < 0.6:
        made["parts"] = some(r, 1, 2, lambda: part(r, depth - 1))
    return made


def bowling(r: Random) -> Args:
    rolls: list[int] = []
    bonus = 0
    for _ in range(10):
        first = r.randint(0, 10)
        frame = [10] if first == 10 else [first, r.randint(0, 10 - first)]
        bonus = 3 - len(frame) if sum(frame) == 10 else 0
        rolls += frame
    return [rolls + ints(r, bonus, bonus, 0, 5)]


def cart(r: Random) -> Args:
    lines = [
        {"cents": cents * 99, "quantity": r.randint(1, 4), "sale": r.random() < 0.4}
        for cents in ints(r, 1, 4, 1, 30)
    ]
    coupon = {"percent": r.choice([5, 10, 15, 25]), "minimum": r.choice([0, 2000, 8000])}
    return [lines, coupon if r.random() < 0.8 else None]


def matrices(r: Random) -> Args:
    rows, inner, cols = ints(r, 3, 3, 1, 3)
    fits = r.random() < 0.92
    return [
        [ints(r, inner, inner, -5, 9) for _ in range(rows)],
        [ints(r, cols, cols, -5, 9) for _ in range(inner if fits else inner + 1)],
    ]


def csv_line(r: Random) -> Args:
    cells = some(r, 1, 4, lambda: text(r, 0, 5, 'abcde12 ,"'))
    return [
        ",".join('"' + c.replace('"', '""') + '"' if "," in c or '"' in c else c for c in cells)
    ]


def polygon(r: Random) -> Args:
    # Corners in order of angle round a centre never cross.
    count, turn = r.randint(3, 7), r.choice([1, -1])
    corners = []
    for i in range(count):
        angle, radius = turn * math.tau * i / count, r.uniform(3, 12)
        corners.append([round(radius * math.cos(angle), 1), round(radius * math.sin(angle), 1)])
    return [corners]


def network(r: Random) -> Args:
    count = r.randint(4, 9)
    links = some(r, count - 1, 2 * count, lambda: r.sample(range(count), 2))
    return [count, links, *r.sample(range(count), 2)]


def staff(r: Random) -> Args:
    names = r.sample(NAMES, r.randint(2, 7))
    managers = {name: r.choice(names[:i]) if i else None for i, name in enumerate(names)}
    return [managers, r.choice(names) if r.random() < 0.95 else "nobody"]


NAMES = ["ada", "ben", "cai", "dev", "eli", "fay", "gus", "hal"]
WORDS = ["Hello", "world", "Top", "10", "tips", " ", " ", " ", ", ", "!", " & ", "-"]
KINDS = ["deposit", "refund", "fee", "withdrawal", "withdrawal"]

INPUTS: dict[str, tuple[Generator, list[Args]]] = {
    "merge-bookings": (spans, [[[]], [[[1, 2], [2, 3]]], [[[4, 6], [4, 6]]]]),
    "income-tax": (lambda r: [real(r, -5000, 200_000)], [[0], [12_000], [50_000], [125_000], [-1]]),
    "integer-root": (
        lambda r: [r.randint(0, 5000), r.randint(1, 5)],
        [[0, 2], [1, 3], [64, 3], [-4, 2], [9, 0]],
    ),
    "run-lengths": (lambda r: [text(r, 1, 12, "aaabbc")], [[""], ["z"], ["zzzz"]]),
    "sample-spread": (
        lambda r: [some(r, 1, 9, lambda: real(r, -20, 80))],
        [[[]], [[3, 3, 3]], [[1, 2]]],
    ),
    "card-checksum": (lambda r: [text(r, 3, 16, "0123456789 ")], [["0"], [""], ["12x4"], ["9"]]),
    "add-months": (date_and_months, [[2023, 12, 31, 2], [2024, 2, 29, 0], [2021, 1, 15, -1]]),
    "split-bill": (
        lambda r: [r.randint(0, 9000), ints(r, 1, 5, 1, 6)],
        [[100, [1, 1, 1]], [0, [2, 3]], [50, []]],
    ),
    "cache-misses": (
        lambda r: [picks(r, 4, 16, "abcde"), r.randint(1, 4)],
        [[[], 2], [["a", "a"], 0], [["a", "a", "a"], 1]],
    ),
    "count-islands": (land, [[["."]], [["#"]], [["#.", ".#"]]]),
    "normalise-path": (
        lambda r: ["/" + "/".join(picks(r, 1, 7, ["usr", "lib", "a.b", "src", "..", ".", ""]))],
        [["/"], ["usr/lib"], ["/..."], [""]],
    ),
    "loan-payment": (
        lambda r: [r.randint(1, 400) * 500, r.choice([0, 1.5, 3, 4.25, 7, 12]), r.randint(0, 30)],
        [[1200, 0, 1], [0, 5, 10], [1000, 5, 0]],
    ),
    "competition-ranks": (
        lambda r: [{name: r.randint(0, 6) for name in picks(r, 1, 7, NAMES)}],
        [[{}], [{"ada": 0}], [{"ada": 3, "ben": 3}]],
    ),
    "rate-limiter": (
        lambda r: [list(accumulate(ints(r, 2, 10, 0, 5))), r.randint(1, 3), r.randint(2, 10)],
        [[[], 1, 5], [[0, 0, 0], 2, 1], [[1, 2], 0, 5]],
    ),
    "column-name": (
        lambda r: [r.randint(-2, r.choice([60, 800, 20_000]))],
        [[1], [26], [27], [702], [703], [0]],
    ),
    "fifo-cost": (
        lambda r: [some(r, 2, 5, lambda: [r.randint(1, 12), r.randint(50, 400)]), r.randint(0, 20)],
        [[[], 0], [[], 1], [[[5, 100]], 5]],
    ),
    "merge-settings": (
        lambda r: [tree(r), tree(r)],
        [[{}, {}], [{"port": 80}, {}], [{"port": 80}, {"port": None}]],
    ),
    "great-circle": (
        lambda r: some(r, 2, 2, lambda: [real(r, -85, 85), real(r, -180, 180)]),
        [[[0, 0], [0, 0]], [[0, 179], [0, -179]], [[90, 0], [0, 0]]],
    ),
    "rooms-needed": (spans, [[[]], [[[1, 2], [2, 3]]], [[[4, 6], [4, 6]]]]),
    "overtime-pay": (
        lambda r: [picks(r, 4, 7, [0, 4, 7.5, 8, 8, 9, 10, 12] * 6 + [-1, 25]), real(r, 10, 40)],
        [[[], 15], [[8, 8, 8, 8, 8], 20], [[24], 10], [[30], 10]],
    ),
    "moving-average": (
        lambda r: [ints(r, 1, 9, -10, 50), r.randint(1, 4)],
        [[[], 1], [[1, 2], 0], [[1, 2], 3], [[4, 8], 2]],
    ),
    "parts-cost": (lambda r: [part(r)], [[{"cost": 0}], [{"cost": 5, "quantity": 2, "parts": []}]]),
    "unique-names": (
        lambda r: [picks(r, 1, 8, ["notes", "notes", "scan", "photo", "notes (1)", "scan (2)"])],
        [[[]], [["a", "a"]], [["a", "A"]]],
    ),
    "bowling-score": (bowling, [[[0] * 20], [[10] * 12], [[5] * 21]]),
    "median-latency": (lambda r: [ints(r, 1, 9, 1, 300)], [[[]], [[7]], [[2, 1]]]),
    "paginate": (
        lambda r: [r.randint(0, 200), r.choice([5, 10, 20, 25]), r.randint(1, 4)],
        [[0, 10, 1], [20, 10, 2], [20, 10, 3], [20, 10, 0]],
    ),
    "slugify": (
        lambda r: [text(r, 1, 8, WORDS), r.randint(4, 30)],
        [["", 10], ["!!!", 10], ["Hello world", 6]],
    ),
    "compare-versions": (
        lambda r: some(r, 2, 2, lambda: ".".join(picks(r, 1, 4, ["0", "1", "1", "2", "10"]))),
        [["1.0", "1"], ["1.10", "1.9"], ["2.3.4", "2.3.4"]],
    ),
    "clock-time": (lambda r: [r.randint(-20, 1460)], [[0], [719], [720], [1439], [1440]]),
    "overlapping-chunks": (
        lambda r: [text(r, 1, 18, "abcdefgh"), r.randint(2, 8), r.randint(0, 2)],
        [["", 3, 1], ["abc", 3, 1], ["abc", 2, -1], ["abcd", 1, 0]],
    ),
    "shift-cipher": (
        lambda r: [text(r, 1, 10, "abemtyzABMZ 1!"), r.randint(-30, 60)],
        [["", 3], ["Zz", 1], ["same", 0], ["@[`{", 26]],
    ),
    "cart-total": (
        cart,
        [
            [[], None],
            [[{"cents": 1000, "quantity": 2, "sale": False}], {"percent": 10, "minimum": 2000}],
        ],
    ),
    "matrix-product": (matrices, [[[[2]], [[3]]], [[[1, 2]], [[1, 2]]]]),
    "csv-fields": (csv_line, [[""], [",,"], ['""'], ['"a"']]),
    "retry-delays": (
        lambda r: [r.randint(0, 8), r.randint(1, 20) * 25, r.choice([500, 2000, 30_000])],
        [[0, 100, 1000], [-1, 100, 1000], [2, 900, 500]],
    ),
    "working-days": (
        lambda r: [r.randint(0, 14), r.randint(0, 12), sorted(set(ints(r, 0, 3, 0, 30)))],
        [[4, 1, []], [5, 0, []], [4, 1, [7]]],
    ),
    "polygon-area": (polygon, [[[[0, 0], [1, 1]]], [[[0, 0], [4, 0], [4, 3], [0, 3]]], [[]]]),
    "number-ranges": (
        lambda r: [sorted(set(ints(r, 1, 11, 1, 16)))],
        [[[]], [[4]], [[1, 2]]],
    ),
    "fewest-hops": (network, [[1, [], 0, 0], [2, [], 0, 1], [2, [[1, 0]], 0, 1]]),
    "account-ledger": (
        lambda r: [
            r.randint(0, 10) * 100,
            some(r, 1, 5, lambda: {"kind": r.choice(KINDS), "cents": r.randint(1, 12) * 50}),
        ],
        [
            [0, []],
            [100, [{"kind": "withdrawal", "cents": 100}]],
            [100, [{"kind": "gift", "cents": 5}]],
        ],
    ),
    "byte-size": (
        lambda r: [r.randint(0, 2 ** r.randint(4, 46))],
        [[0], [1023], [1024], [2**30], [-1]],
    ),
    "prime-factors": (lambda r: [r.randint(1, r.choice([200, 3000]))], [[1], [2], [0], [1024]]),
    "elo-rating": (
        lambda r: [r.randint(800, 2600), r.randint(800, 2600), r.choice([0, 0.5, 1])],
        [[1500, 1500, 0.5], [1500, 1500, 1], [1500, 1400, 2]],
    ),
    "reporting-line": (staff, [[{"ada": None}, "ada"], [{}, "ada"]]),
    "daily-extremes": (
        lambda r: [
            some(r, 1, 7, lambda: {"day": r.choice(["mon", "tue"]), "celsius": r.randint(-15, 25)})
        ],
        [[[]], [[{"day": "sun", "celsius": 0}]]],
    ),
    "flatten-keys": (lambda r: [tree(r)], [[{}], [{"a": {}}], [{"a": [{"b": 1}]}]]),
    "parking-fee": (
        lambda r: [r.randint(-5, r.choice([120, 1500, 9000]))],
        [[0], [15], [16], [60], [1440], [-1]],
    ),
    "wildcard-match": (
        lambda r: [text(r, 1, 5, "ab**?"), text(r, 0, 6, "ab")],
        [["", ""], ["*", ""], ["?", ""], ["", "a"]],
    ),
}
