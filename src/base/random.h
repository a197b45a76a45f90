#pragma once
#include "base/base.h"

/* From the kernel's generator. Aborts if there is none: no guessable stand-in is acceptable. */
void random_bytes(void *ret, size_t len);

/* `digits` lower-case hex digits and a NUL. */
void random_hex(char *ret, size_t digits);

/* 128 random bits as 26 characters of lower-case base32. */
#define ID_SIZE 27
void random_id(char ret[static ID_SIZE]);
bool id_valid(const char *text);
