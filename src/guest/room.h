/* Whether the sandbox can write to its disk. */
#pragma once
#include "base/base.h"

/* The jail bars a sandbox by taking every process's RLIMIT_FSIZE down to 0. */
bool room_is_barred(void);

/* That, or the disk or its quota is used up. */
bool room_is_gone(void);
