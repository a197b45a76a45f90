#include "daemon/key.h"
#include "base/data_dir.h"
#include "base/fs.h"
#include "base/log.h"
#include "catalog/keys.h"

#include <ctype.h>

#define KEY_FILE_MAX (4 * KIB)

/* White space around a key is an editor's or a shell's, and no header could carry it. */
static int accept_key(const char *text, size_t len, char ret[static API_KEY_MAX + 1],
                      struct error *err)
{
    for (; len > 0 && isspace((unsigned char)*text); len--)
        text++;
    while (len > 0 && isspace((unsigned char)text[len - 1]))
        len--;
    bool valid = len > 0 && len <= API_KEY_MAX;
    for (size_t i = 0; i < len; i++)
        valid = valid && isgraph((unsigned char)text[i]);
    if (!valid)
        return error_set(err, EINVAL, "a key is 1 to %d ASCII characters, with no space among them",
                         API_KEY_MAX);
    memset(ret, 0, API_KEY_MAX + 1);
    memcpy(ret, text, len);
    return 0;
}

int key_from_environment(char ret[static API_KEY_MAX + 1], struct error *err)
{
    char *value = getenv(KEY_VARIABLE);
    if (!value || *value == '\0')
        return 0;
    if (accept_key(value, strlen(value), ret, err) < 0)
        return error_wrap(err, KEY_VARIABLE);
    explicit_bzero(value, strlen(value)); /* unsetenv() alone leaves it in /proc/PID/environ */
    unsetenv(KEY_VARIABLE);
    return 1;
}

static int generate(int data_fd, char ret[static API_KEY_MAX + 1], struct error *err)
{
    char line[KEY_SECRET_SIZE];
    key_generate(line);
    line[sizeof(line) - 1] = '\n';
    if (file_replace(data_fd, DATA_DIR_KEY_FILE, line, sizeof(line), 0600, err) < 0)
        return error_code(err);
    return accept_key(line, sizeof(line), ret, err);
}

int key_from_file(int data_fd, char ret[static API_KEY_MAX + 1], struct error *err)
{
    struct stat st;
    cleanup(fd_done) int fd = file_open_regular(data_fd, DATA_DIR_KEY_FILE, O_RDONLY, &st, err);
    if (fd < 0)
        return fd == -ENOENT ? generate(data_fd, ret, err) : fd;
    if (st.st_mode & 0077) {
        if (fchmod(fd, 0600) < 0)
            return error_sys(err, "make " DATA_DIR_KEY_FILE " private");
        log_warn(DATA_DIR_KEY_FILE " was open to other users; its mode is now 600");
    }
    cleanup(buf_done) struct buf text = { .limit = KEY_FILE_MAX };
    if (buf_read_all(&text, fd, err) < 0 || accept_key(buf_str(&text), text.len, ret, err) < 0)
        return error_wrap(err, DATA_DIR_KEY_FILE " (remove it to get a new one)");
    return 0;
}
