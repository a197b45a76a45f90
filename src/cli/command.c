#include "cli/command.h"

#include "base/suggest.h"
#include "base/text.h"
#include "cli/output.h"

#include <stdarg.h>
#include <stdio.h>

static bool json_errors;

printf_like(1, 0) static void complain_with(const char *format, va_list args)
{
    char text[2 * ERROR_MESSAGE_MAX];
    vsnprintf(text, sizeof(text), format, args);
    make_harmless(text);
    fprintf(stderr, "bothy: %s\n", text);
}

void complain(const char *format, ...)
{
    va_list args;
    va_start(args, format);
    complain_with(format, args);
    va_end(args);
}

void command_guess_json(char **argv)
{
    for (; *argv && !streq(*argv, "--"); argv++)
        json_errors = json_errors || streq(*argv, "--json");
}

static void report(const char *code, const char *message)
{
    complain("%s", message);
    if (!json_errors)
        return;
    cleanup(json_done) json_t *error =
        json_pack("{s:o, s:s}", "error", json_lossy(message, strlen(message)), "code", code);
    print_json(error);
    fflush(stdout);
}

int command_failed(int status, const char *message)
{
    report("failed", message);
    return status;
}

int usage_error(const struct command *command, const char *format, ...)
{
    char text[2 * ERROR_MESSAGE_MAX];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof(text), format, args);
    va_end(args);
    report("usage", text);
    fprintf(stderr, "Try 'bothy %s%s--help'.\n", command ? command->name : "", command ? " " : "");
    return EXIT_USAGE;
}

int output_finish(int status)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    complain("write the output: %s", strerror(errno));
    return status ? status : EXIT_FAILURE;
}

static size_t flag_count(const struct command *command)
{
    size_t count = 0;
    while (count < FLAGS_MAX && command->flags[count].name)
        count++;
    return count;
}

const char *flag_value(const struct invocation *in, const char *name)
{
    for (size_t i = 0; i < flag_count(in->command); i++)
        if (streq(in->command->flags[i].name, name))
            return in->values[i];
    return NULL;
}

static int print_help(const struct command *command)
{
    char forms[FLAGS_MAX][64];
    size_t count = flag_count(command);
    printf("Usage: bothy %s", command->name);
    for (size_t i = 0; i < count; i++) {
        const struct flag *flag = &command->flags[i];
        text_format(forms[i], sizeof(forms[i]), "%s%s%s", flag->name, flag->value ? " " : "",
                    flag->value ? flag->value : "");
        printf(" [%s]", forms[i]);
    }
    if (command->operands)
        printf(" %s", command->operands);
    printf("\n\n%s.\n%s", command->summary, count ? "\n" : "");
    for (size_t i = 0; i < count; i++)
        printf("  %-22s %s\n", forms[i], command->flags[i].help);
    printf("\n%s", command->details);
    return output_finish(EXIT_SUCCESS);
}

static int unknown_flag(const struct command *command, const char *typed)
{
    struct suggestion suggestion = { .typed = typed };
    for (size_t i = 0; i < flag_count(command); i++)
        suggestion_offer(&suggestion, command->flags[i].name);
    suggestion_offer(&suggestion, "--help");
    if (suggestion.best)
        return usage_error(command, "unknown flag %s; did you mean %s?", typed, suggestion.best);
    return usage_error(command, "unknown flag %s", typed);
}

static int repeat(const char ***list, const char *value)
{
    size_t count = 0;
    while (*list && (*list)[count])
        count++;
    const char **grown = reallocarray(*list, count + 2, sizeof(*grown));
    if (!grown)
        return usage_error(NULL, "out of memory");
    grown[count] = value;
    grown[count + 1] = NULL;
    *list = grown;
    return 0;
}

static void invocation_done(struct invocation *in)
{
    for (size_t i = 0; i < FLAGS_MAX; i++)
        free(in->repeated[i]);
}

/* "" or "=VALUE" if `typed` is the flag `name`; otherwise NULL. */
static const char *after_flag(const char *typed, const char *name)
{
    const char *rest = name ? text_after(typed, name) : NULL;
    return rest && (!*rest || *rest == '=') ? rest : NULL;
}

/* Takes "--name", "--name=VALUE" or "--name VALUE" at argv[*at]. Returns 0 or EXIT_USAGE. */
static int parse_flag(struct invocation *in, int *at)
{
    const struct command *command = in->command;
    const char *typed = in->argv[*at];
    for (size_t i = 0; i < flag_count(command); i++) {
        const struct flag *flag = &command->flags[i];
        const char *rest = after_flag(typed, flag->name) ?: after_flag(typed, flag->former);
        if (!rest)
            continue;
        if (in->values[i] && !flag->repeats)
            return usage_error(command, "%s is given twice", flag->name);
        if (!flag->value) {
            in->values[i] = "";
            return *rest ? usage_error(command, "%s takes no value", flag->name) : 0;
        }
        const char *value = *rest ? rest + 1 : in->argv[++*at];
        if (!value || (!*value && !flag->may_be_empty) || (!*rest && text_after(value, "--")))
            return usage_error(command, "%s needs a value: %s", flag->name, flag->value);
        in->values[i] = value;
        return flag->repeats ? repeat(&in->repeated[i], value) : 0;
    }
    return unknown_flag(command, typed);
}

int command_main(const struct command *command, int argc, char **argv)
{
    cleanup(mem_done) char **operands = calloc((size_t)argc + 1, sizeof(*operands));
    if (!operands) {
        complain("out of memory");
        return EXIT_FAILURE;
    }
    cleanup(invocation_done) struct invocation in = { .command = command,
                                                      .argv = argv,
                                                      .operands = operands };
    bool flags_over = false;
    for (int at = 1; at < argc; at++) {
        char *arg = argv[at];
        if (flags_over || arg[0] != '-' || !arg[1]) {
            operands[in.operand_count++] = arg;
            flags_over =
                flags_over || (command->takes_command && in.operand_count > command->subjects);
        } else if (streq(arg, "--")) {
            flags_over = true;
        } else if (streq(arg, "--help") || streq(arg, "-h")) {
            return print_help(command);
        } else if (parse_flag(&in, &at) != 0) {
            return EXIT_USAGE;
        }
    }
    json_errors = flag_value(&in, "--json");
    if (in.operand_count < command->operands_min)
        return usage_error(command, "%s needs %s", command->name, command->operands);
    if (in.operand_count > command->operands_max)
        return usage_error(command, "unexpected argument %s", operands[command->operands_max]);
    return command->run(&in);
}

bool action_is(const char *typed, const char *name)
{
    return streq(typed, name) || (streq(typed, "list") && streq(name, "ls"));
}

int command_dispatch(const struct invocation *in, const struct command *actions, size_t count)
{
    const char *typed = in->operands[0];
    command_guess_json(in->operands);
    struct suggestion suggestion = { .typed = typed };
    for (size_t i = 0; i < count; i++) {
        const char *name = strchr(actions[i].name, ' ') + 1;
        if (action_is(typed, name))
            return command_main(&actions[i], in->operand_count, in->operands);
        suggestion_offer(&suggestion, name);
    }
    if (suggestion.best)
        return usage_error(in->command, "unknown action %s; did you mean %s?", typed,
                           suggestion.best);
    return usage_error(in->command, "unknown action %s", typed);
}

int command_dispatch_or_first(const struct invocation *in, const struct command *actions,
                              size_t count)
{
    bool is_action = false;
    for (size_t i = 0; i < count; i++)
        is_action |= streq(in->operands[0], strchr(actions[i].name, ' ') + 1);
    bool flags_come_first = in->argv[1] != in->operands[0];
    if (is_action && flags_come_first)
        return usage_error(in->command, "flags go after the action");
    if (is_action)
        return command_dispatch(in, actions, count);
    int argc = 0;
    while (in->argv[argc])
        argc++;
    return command_main(&actions[0], argc, in->argv);
}
