/* Printing what may have come from a sandbox, without letting it steer the user's terminal. */
#pragma once
#include "base/json.h"

#define COLUMNS_MAX 8

/* Puts '?' for each control character, change of writing direction, and byte that is not UTF-8. */
void make_harmless(char *text);

void print_line(const char *text);

/* Any length, with its newlines and tabs. */
void print_text(FILE *to, const char *text);

/* To standard output: byte for byte, unless that is a terminal. */
void print_patch(const char *patch);

/* On one line, in ASCII. */
void print_json(const json_t *value);

struct column {
    const char *heading, *key;
};

/* A row for each object of the array. `columns` ends with an empty one. */
void print_table(const struct column *columns, const json_t *rows);
