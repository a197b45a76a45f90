/* The filters in classic BPF, as compile.c prints them. */
#pragma once
#include <linux/filter.h>

/* In the daemon's, this stands for the id of the process that loads it. No process has it. */
#define OWN_PID 0x7b07419dU

extern const struct sock_fprog sandbox_program, daemon_program;
