#pragma once
#include "cli/command.h"

extern const struct command command_app;
extern const struct command command_checkpoint;
extern const struct command command_cp;
extern const struct command command_create;
extern const struct command command_deploy;
extern const struct command command_diff;
extern const struct command command_doctor;
extern const struct command command_exec;
extern const struct command command_expose;
extern const struct command command_fork;
extern const struct command command_fsck;
extern const struct command command_gc;
extern const struct command command_history;
extern const struct command command_image;
extern const struct command command_key;
extern const struct command command_kill;
extern const struct command command_logs;
extern const struct command command_ls;
extern const struct command command_network;
extern const struct command command_mount;
extern const struct command command_pause;
extern const struct command command_port_forward;
extern const struct command command_ps;
extern const struct command command_remote;
extern const struct command command_repair;
extern const struct command command_restore;
extern const struct command command_resume;
extern const struct command command_rm;
extern const struct command command_rollback;
extern const struct command command_run;
extern const struct command command_serve;
extern const struct command command_services;
extern const struct command command_shell;
extern const struct command command_sleep;
extern const struct command command_unmount;
