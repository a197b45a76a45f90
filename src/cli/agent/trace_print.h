/* An agent's events as lines on stderr. All of it may come from a model or a sandbox. */
#pragma once
#include "base/json.h"

struct printer {
    bool streams;  /* a reply's text is told as it comes */
    bool mid_line; /* and the last of it ended in no newline */
    bool has_told; /* some of the reply under way */
};

void printer_tell(struct printer *printer, const char *type, const json_t *data);

/* Before anything else is written. */
void printer_end_line(struct printer *printer);
