def count_islands(grid: list[str]) -> int:
    rows, cols = len(grid), len(grid[0])
    seen: set[tuple[int, int]] = set()

    def visit(row: int, col: int) -> None:
        if not (0 <= row < rows and 0 <= col < cols):
            return
        if (row, col) in seen or grid[row][col] != "#":
            return
        seen.add((row, col))
        for down, right in ((1, 0), (-1, 0), (0, 1), (0, -1)):
            visit(row + down, col + right)

    islands = 0
    for row in range(rows):
        for col in range(cols):
            if grid[row][col] == "#" and (row, col) not in seen:
                islands += 1
                visit(row, col)
    return islands
