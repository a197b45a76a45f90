/* Makes a command's programs trust further certificate authorities. The files are in /dev, which
 * is the sandbox's own and in no checkpoint; variables point to them. */
#pragma once
#include "guest/environment.h"

/* Adds to `env` what trusts `authorities`, which is PEM, besides the image's own. If the files
 * cannot be written the command still runs, for it may be the one that makes room. */
void trust_apply(const char *authorities, struct environment *env);
