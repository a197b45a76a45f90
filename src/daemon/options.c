#include "daemon/options.h"
#include "base/text.h"
#include "http/listen.h"

#include <fcntl.h>
#include <getopt.h>
#include <limits.h>

const char options_usage[] =
    "Usage: bothy serve [--listen HOST:PORT] [--data-dir DIR] [--config FILE]\n"
    "\n"
    "Serves the HTTP API until SIGTERM or SIGINT.\n"
    "\n"
    "  --listen HOST:PORT  default 127.0.0.1:8787; IPv6 as [::1]:8787; port 0 picks a free one\n"
    "  --data-dir DIR      default $BOTHY_DATA_DIR, else /var/lib/bothy for root,\n"
    "                      else $XDG_DATA_HOME/bothy or ~/.local/share/bothy\n"
    "  --config FILE       settings in YAML; default $BOTHY_CONFIG\n"
    "\n"
    "The API key is $BOTHY_API_KEY, or else is generated once, in DIR/api-key.\n";

static const struct option known[] = {
    { "listen", required_argument, NULL, 'l' }, { "data-dir", required_argument, NULL, 'd' },
    { "config", required_argument, NULL, 'c' }, { "private-fd", required_argument, NULL, 'p' },
    { "help", no_argument, NULL, 'h' },         { 0 },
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
    case 'p':
        return adopt_descriptor(value, &options->private_fd, err);
    default:
        options->help = true;
        return 0;
    }
}

int options_parse(int argc, char **argv, struct options *ret, struct error *err)
{
    struct options options = { .private_fd = -1 };
    for (;;) {
        const char *word = argv[optind];
        int letter = getopt_long(argc, argv, "+:h", known, NULL);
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
    *ret = options;
    return 0;
}
