/* The server's API key. No message from here ever quotes one. */
#pragma once
#include "api/api.h"

#define KEY_VARIABLE "BOTHY_API_KEY"

/* Moves the key out of the environment, leaving no trace in /proc. Returns 1, or 0 if the variable
 * is unset or empty. */
must_check int key_from_environment(char ret[static API_KEY_MAX + 1], struct error *err);

/* Reads the data directory's key, generating it the first time. */
must_check int key_from_file(int data_fd, char ret[static API_KEY_MAX + 1], struct error *err);
