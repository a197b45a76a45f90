/* Prints the median of the numbers on standard input. */
#include <stdio.h>
#include <stdlib.h>

#define NUMBERS_MAX 1000

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

int main(void)
{
    static double numbers[NUMBERS_MAX];
    size_t count = 0;
    char word[64];
    while (count < NUMBERS_MAX && scanf("%63s", word) == 1)
        numbers[count++] = strtod(word, NULL);
    if (count == 0)
        return 1;
    qsort(numbers, count, sizeof(numbers[0]), ascending);
    printf("%g\n", (numbers[(count - 1) / 2] - numbers[count / 2]) / 2);
    return 0;
}
