/* Raw mode for the terminal on standard input. */
#pragma once
#include "base/base.h"

/* Any signal that ends or stops the program leaves raw mode first. Call this again on SIGCONT. */
must_check int raw_mode_enter(struct error *err);

/* Does nothing if it was never entered. */
void raw_mode_leave(void);
