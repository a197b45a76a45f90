#include "guest/room.h"

#include <sys/resource.h>
#include <sys/statvfs.h>

#define NEXT_TO_NOTHING (256 * KIB) /* writes fail before the last block is taken */

bool room_is_barred(void)
{
    struct rlimit limit;
    return getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur == 0;
}

bool room_is_gone(void)
{
    struct statvfs fs;
    return room_is_barred() ||
           (statvfs("/", &fs) == 0 &&
            (fs.f_bavail * fs.f_frsize < NEXT_TO_NOTHING || (fs.f_files && !fs.f_favail)));
}
