#pragma once
#include "base/base.h"

/* Whether a terminal's first input is a program's way of running one command: a whole line that
 * ends in a line feed (a keyboard sends a carriage return), has nothing but plain and quoted words,
 * and ends with `SHELL -c SCRIPT`. The OpenAI Agents clients send such a line and then wait for the
 * terminal to end, which an interactive shell never would. */
bool is_typed_command(const char *input, size_t len);
