/* Extended attributes. Paths follow symlinks. */
#pragma once
#include "base/base.h"

typedef void xattr_visitor(void *context, const char *name, const char *value, size_t len);

/* Visits those that can be read and whose names start with `prefix`. */
void xattrs_visit(const char *path, const char *prefix, xattr_visitor *visit, void *context);

/* Gives `fd` the user's attributes of the file whose place it is to take, as far as they fit. */
void xattrs_inherit(int fd, const char *path);
