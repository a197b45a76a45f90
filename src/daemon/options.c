#include "daemon/options.h"
#include "base/text.h"
#include "http/listen.h"

#include <fcntl.h>
#include <getopt.h>
#include <limits.h>

static const struct option known[] = {
    { "listen", required_argument, NULL, 'l' },  { "data-dir", required_argument, NULL, 'd' },
    { "config", required_argument, NULL, 'c' },  { "private-fd", required_argument, NULL, 'p' },
    { "alone", no_argument, NULL, 'a' },         { "offer", required_argument, NULL, 'o' },
    { "restore", required_argument, NULL, 'r' }, { "console-link", no_argument, NULL, 'k' },
    { "migrate", no_argument, NULL, 'm' },       { 0 },
};

static int adopt_descriptor(const char *text, int *ret, struct error *err)
{
    uint64_t fd;
    if (!text_to_u64(text, INT_MAX, &fd) || fcntl((int)fd, F_SETFD, FD_CLOEXEC) < 0)
        return error_set(err, EINVAL, "--private-fd: \"%s\" is not an open descriptor", text);
    *ret = (int)fd;
    return 0;
}

static int apply(struct options *options, int letter, const char *value, struct error *err)
{
    switch (letter) {
    case 'l':
        options->listen = value;
        return listen_address_check(value, err) < 0 ? error_wrap(err, "--listen") : 0;
    case 'd':
        options->data_dir = value;
        return *value ? 0 : error_set(err, EINVAL, "--data-dir needs a value");
    case 'c':
        options->config = value;
        return *value ? 0 : error_set(err, EINVAL, "--config needs a value");
    case 'a':
        options->alone = true;
        return 0;
    case 'k':
        options->console_link = true;
        return 0;
    case 'm':
        options->migrate = true;
        return 0;
    case 'r':
        options->restore = value;
        return 0;
    case 'o':
        options->offer = value;
        return 0;
    default:
        return adopt_descriptor(value, &options->private_fd, err);
    }
}

int options_parse(int argc, char **argv, struct options *ret, struct error *err)
{
    struct options options = { .private_fd = -1 };
    for (;;) {
        const char *word = argv[optind];
        int letter = getopt_long(argc, argv, "+:", known, NULL);
        if (letter == -1)
            break;
        if (letter == ':')
            return error_set(err, EINVAL, "%s needs a value", word);
        if (letter == '?')
            return error_set(err, EINVAL, "unknown option %s; see bothy serve --help", word);
        if (apply(&options, letter, optarg, err) < 0)
            return error_code(err);
    }
    if (optind < argc)
        return error_set(err, EINVAL, "unexpected argument %s; see bothy serve --help",
                         argv[optind]);
    if (options.offer && options.private_fd < 0)
        return error_set(err, EINVAL, "--offer is only for a private server");
    if (options.restore && !options.data_dir)
        return error_set(err, EINVAL, "--restore needs --data-dir");
    *ret = options;
    return 0;
}
