#pragma once
#include "cli/command.h"

extern const struct command command_doctor;
extern const struct command command_key;
extern const struct command command_image;
extern const struct command command_repair;
extern const struct command command_run;
extern const struct command command_serve;
