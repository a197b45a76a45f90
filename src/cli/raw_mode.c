#include "cli/raw_mode.h"

#include <signal.h>
#include <termios.h>

static struct termios original;
static volatile sig_atomic_t saved;

void raw_mode_leave(void)
{
    /* In the background, the terminal and its modes are another job's. */
    pid_t owner = tcgetpgrp(STDIN_FILENO);
    if (saved && (owner < 0 || owner == getpgrp()))
        tcsetattr(STDIN_FILENO, TCSANOW, &original);
}

static void on_signal(int number)
{
    int saved_errno = errno;
    raw_mode_leave();
    if (number != SIGTSTP)
        signal(number, SIG_DFL);
    raise(number == SIGTSTP ? SIGSTOP : number);
    errno = saved_errno;
}

static bool is_harmless(int number)
{
    return number == SIGCHLD || number == SIGCONT || number == SIGURG || number == SIGWINCH ||
           number == SIGTTIN || number == SIGTTOU;
}

int raw_mode_enter(struct error *err)
{
    if (!saved && tcgetattr(STDIN_FILENO, &original) < 0)
        return error_sys(err, "read the terminal's modes");
    saved = true;
    struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_RESTART }, old;
    for (int number = 1; number < NSIG; number++)
        if (!is_harmless(number) && sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL)
            sigaction(number, &action, NULL);
    struct termios raw = original;
    cfmakeraw(&raw);
    return tcsetattr(STDIN_FILENO, TCSANOW, &raw) < 0 ? error_sys(err, "set the terminal's modes")
                                                      : 0;
}
