/* Git's ignore rules, as a stack that grows and shrinks with a walk. Paths are absolute and hold no
 * symlink; the root directory is "". */
#pragma once
#include "base/buf.h"

#define IGNORE_TEXT_MAX (4 * MIB) /* of all the files that apply to one directory */

struct ignore_mark {
    size_t text_len, rules_len;
    size_t floor; /* the rules below this are an outer repository's, and do not apply */
};

struct ignore {
    struct buf text, rules;
    size_t floor;
    int64_t steps; /* left for matching: endless, unless lowered. Below zero, no answer holds */
};

struct ignore ignore_make(void);
void ignore_done(struct ignore *ignore);

/* Each of these returns false if a file of rules is there but could not be used. */

/* Adds the rules of the directories above `dir`, if they are part of the same repository. */
must_check bool ignore_add_parents(struct ignore *ignore, const char *dir);

/* Begins a repository: drops the outer rules, and adds those of its info/exclude. */
must_check bool ignore_add_repository(struct ignore *ignore, const char *dir);

/* Adds the rules of dir/.gitignore. */
must_check bool ignore_add_directory(struct ignore *ignore, const char *dir);

/* The same from that file's text, where `dir` is `dir_len` bytes long. */
must_check bool ignore_add_text(struct ignore *ignore, const char *text, size_t dir_len);

struct ignore_mark ignore_mark(const struct ignore *ignore);
void ignore_rewind(struct ignore *ignore, struct ignore_mark mark);

/* `path` lies below every directory on the stack. */
bool ignore_matches(struct ignore *ignore, const char *path, bool is_directory);
