/* libarchive converts PAX names through iconv, for which glibc reads files and loads modules: in
 * the static guest they would be the sandbox's own. The linker sends its calls here instead, and
 * with no converter it keeps each name's bytes. */
#include <errno.h>
#include <iconv.h>

iconv_t refuse_iconv(const char *to, const char *from) __asm__("__wrap_iconv_open");

iconv_t refuse_iconv(const char *to, const char *from)
{
    (void)to;
    (void)from;
    errno = EINVAL;
    return (iconv_t)-1; /* NOLINT(performance-no-int-to-ptr): iconv's own way to fail */
}
