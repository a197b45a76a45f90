#include "bucket/tuning.h"

#include "base/text.h"
#include "wire/wires.h"

/* umask: s3fs knows nothing of the sandbox's users, and must let them all in. nomixupload: not
 * every server can copy a part. */
#define OWN_OPTIONS                                                                                \
    "url=" WIRE_LOCAL_URL ",use_path_request_style,tmpdir=/dev/shm,allow_other,umask=0000,"        \
    "nomixupload,stat_cache_expire=5,retries=3,readwrite_timeout=60,no_time_stamp_msg"

#define VALUE_CHARACTERS ALPHANUMERIC "_"

static const char *const allowed[] = {
    "allow_other",
    "complement_stat",
    "enable_content_md5",
    "enable_noobj_cache",
    "list_object_max_keys=",
    "listobjectsv2",
    "max_stat_cache_size=",
    "multipart_size=",
    "multireq_max=",
    "nocopyapi",
    "nomixupload",
    "nomultipart",
    "norenameapi",
    "parallel_count=",
    "readwrite_timeout=",
    "retries=",
    "stat_cache_expire=",
    "storage_class=",
    "umask=",
    "use_path_request_style",
    "use_xattr",
};

static bool is_allowed(const char *option)
{
    for (size_t i = 0; i < ARRAY_LEN(allowed); i++) {
        const char *value = text_after(option, allowed[i]);
        if (value && text_ends_with(allowed[i], "=") == (*value != '\0') &&
            !value[strspn(value, VALUE_CHARACTERS)])
            return true;
    }
    return false;
}

int tuning_write(const json_t *request, uint32_t owner, struct buf *out, struct error *err)
{
    const json_t *list = json_object_get(json_object_get(request, "options"), "s3fsOptions"), *item;
    if (list && !json_is_array(list) && !json_is_null(list))
        return error_set(err, EINVAL, "s3fsOptions must be an array of strings");
    buf_addf(out, OWN_OPTIONS ",uid=%u,gid=%u", owner, owner);
    size_t i;
    json_array_foreach(list, i, item) {
        const char *option = json_string_value(item);
        if (!option)
            return error_set(err, EINVAL, "s3fsOptions must be an array of strings");
        if (!is_allowed(option)) /* its value may be a secret */
            return error_set(err, EINVAL,
                             "s3fsOptions: \"%.*s\" is not allowed, or not with that value; "
                             "docs/mounts.md lists what is",
                             (int)MIN(strcspn(option, "="), 64), option);
        buf_addf(out, ",%s", option);
    }
    return out->error ? error_set(err, EINVAL, "s3fsOptions is too long") : 0;
}
