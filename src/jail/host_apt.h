/* What apt and dpkg need of the host, for the `host` image. */
#pragma once
#include "base/buf.h"

/* dpkg's state is thousands of files: too many to copy for each private server. Sandboxes see it
 * read-only at HOST_DPKG_VIEW, and the image links to that until dpkg first changes something. */
#define HOST_DPKG "/var/lib/dpkg"
#define HOST_DPKG_VIEW "/dev/.dpkg"

/* Appends a file of apt's sources without its comments, and without user:password@ in its URLs.
 * An entry whose URL may have a token elsewhere is left out. Entries are lines, or `stanzas`. */
void apt_sources_clean(const char *text, bool stanzas, struct buf *out);
