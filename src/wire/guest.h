/* What the daemon may ask of a guest. A guest outlives the daemon that started it, and so can be
 * older than the one that talks to it: never renumber or reuse a value here.
 *
 * A connection carries one request. The answer starts with GUEST_OK or GUEST_ERROR, and an error
 * at any later point ends it too. Bodies are fields (fields.h), except where marked raw. */
#pragma once
#include "base/base.h"
#include "wire/wires.h"

/* New requests and fields need no new version: a guest refuses the first with ENOSYS, and skips the
 * second. This grows only with a change that a daemon could not talk across. */
#define GUEST_VERSION 1

/* The guest's descriptors at start. */
enum {
    GUEST_FD_LISTENER = 3,
    GUEST_FD_OOM,   /* has a line "oom_kill N", or is empty where there are no cgroups */
    GUEST_FD_LEASE, /* holds the sandbox's range of host ids for as long as it is open */
    GUEST_FD_BASE,  /* likewise the layers of the checkpoint that it lies on */
    GUEST_FD_WIRES, /* for each that it lacks, something that is no socket */
    GUEST_FD_END = GUEST_FD_WIRES + WIRES,
    GUEST_FD_CURFEW = GUEST_FD_END + 1, /* with the argument below: see curfew.h */
};

#define GUEST_ARG_CURFEW "--curfew"

#define GUEST_FD_FUSE 3 /* instead, when it stands in for fusermount */

#define GUEST_VOLUME_DIR "/volume" /* in the sandbox that keeps one */

#define GUEST_USER_ID 1000
#define GUEST_DEFAULT_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define GUEST_HOSTNAME "sandbox"
#define GUEST_HOSTS "127.0.0.1 localhost " GUEST_HOSTNAME "\n::1 localhost ip6-localhost\n"
#define GUEST_RESOLV_CONF "nameserver 127.0.0.1\n"

/* See guest/trust.h. sudo clears the variables, so it reads them from a file, if that exists. */
#define GUEST_TRUST_DIR "/dev/trust"
#define GUEST_TRUST_ENV GUEST_TRUST_DIR "/env"
#define GUEST_SUDO_DEFAULTS "Defaults env_file=" GUEST_TRUST_ENV "\n"

#define GUEST_UNPACK_BYTES_MAX (64 * GIB)
#define GUEST_UNPACK_ENTRIES_MAX 2000000
#define GUEST_NAME_SIZE 160   /* of a process's or a session's id */
#define GUEST_LABEL_SIZE 2048 /* a command line, cut to fit */

/* The sandbox's limit is this far above what commands may use, so that a fork bomb leaves room for
 * the guest's workers and for the command that kills it. */
#define GUEST_PROCESS_RESERVE 32

#define GUEST_EXCLUDES_MAX 1024
#define GUEST_WALK_DEPTH_MAX 256
#define GUEST_TOOL_GRACE_MS 5000 /* for a tool to answer once its time is up */

#define GUEST_CHUNK_MAX (256 * KIB)  /* of raw bytes in a frame */
#define GUEST_REQUEST_MAX (12 * MIB) /* of any frame to the guest */
#define GUEST_REPLY_MAX (4 * MIB)    /* of any frame from it */
#define GUEST_REPLAY_MAX (256 * KIB) /* of output, to one who joins a terminal */

enum guest_frame {
    GUEST_OK = 1,
    GUEST_ERROR = 2,  /* ERRNO, MESSAGE */
    GUEST_DATA = 3,   /* raw */
    GUEST_END = 4,    /* no more DATA; after an upload the guest answers with a second OK */
    GUEST_STDOUT = 5, /* raw */
    GUEST_STDERR = 6, /* raw */
    GUEST_EXIT = 7,   /* a record */
    GUEST_GAP = 8, /* STDOUT_AT, STDERR_AT: how many bytes of each were dropped before the next */

    GUEST_PING = 32,       /* -> OK: VERSION, BUSY */
    GUEST_START = 33,      /* ID, ARG..., USER, PATH, ENV..., and any of SESSION, CALL_PATH,
                            * CALL_ENV..., LABEL, TIMEOUT_MS, INPUT, KEEP_STDIN, KILL_ON_CLOSE,
                            * BACKGROUND, COLUMNS, ROWS -> OK: a record; then, unless BACKGROUND,
                            * output and EXIT. A terminal takes DATA and RESIZE meanwhile. */
    GUEST_FEED = 34,       /* ID, KEEP_STDIN -> upload */
    GUEST_READ_FILE = 35,  /* USER, PATH, OFFSET, LENGTH, FROM_END -> OK: SIZE (of what comes),
                            * OFFSET, TOTAL; then DATA; then END */
    GUEST_WRITE_FILE = 36, /* USER, PATH, MODE, XATTR_PREFIX, XATTR... -> upload; OK: PATH */
    GUEST_UNPACK = 37,     /* USER, PATH -> upload */

    GUEST_PACK = 40, /* USER, PATH, EXCLUDE... -> OK; then DATA; then END */
    GUEST_TOOL = 41, /* USER, PATH (the base), TOOL, REQUEST -> OK; then DATA, each one JSON object:
                      * the reply, or the events of a stream */

    GUEST_INSTALL = 60,        /* USER, PATH, OWNER, FILE_NAME, OCTAL_MODE, STRIP -> upload */
    GUEST_FURNISH = 61,        /* USER, OWNER -> OK */
    GUEST_LIST = 70,           /* optional ID -> OK: PROCESS... */
    GUEST_WATCH = 71,          /* ID, STDOUT_AT, STDERR_AT, FOLLOW, QUIET -> OK: a record; output;
                                * then EXIT if it is followed, or else END */
    GUEST_SIGNAL = 72,         /* ID, SIGNAL -> OK: a record */
    GUEST_KILL = 73,           /* ID, TIMEOUT_MS until SIGKILL -> OK: a record; then EXIT */
    GUEST_RESIZE = 74,         /* COLUMNS, ROWS. As a request, also ID -> OK */
    GUEST_SESSION_CREATE = 75, /* SESSION, PATH, ENV... -> OK */
    GUEST_SESSION_DELETE = 76, /* SESSION -> OK */
    GUEST_REMEMBER = 77,       /* -> OK: a memento, of PROCESS... and SESSION_STATE... */
    GUEST_RECALL = 78,         /* a memento -> OK */
    GUEST_PROBE = 79,          /* USER, PORT, optional PATH for HTTP -> OK: CODE, 0 if closed */

    GUEST_CENSUS = 100,      /* -> OK: BUSY, and a LABEL that names a few of the processes */
    GUEST_STOP_CLOCK = 101,  /* -> OK. No timeout runs until the next */
    GUEST_START_CLOCK = 102, /* -> OK */

    /* These are answered by an empty OK that carries descriptors. */
    GUEST_WIRES = 120,
    GUEST_SOCKET = 121, /* a new TCP socket */
    GUEST_SOCKET6 = 122,

    GUEST_MEMO = 150,     /* ID -> OK: MEMO */
    GUEST_REJOIN = 151,   /* ID -> OK: a record; the output that no client has had, and on; EXIT */
    GUEST_SLAY = 152,     /* ID -> OK: a record; then END, once SIGKILL has ended its whole tree */
    GUEST_CATCH_UP = 170, /* to a watch -> the changes so far, then the event "caught_up" */

    /* USER, and a PATH that resolves as if GUEST_VOLUME_DIR were the root. Those that make or
     * change a file take any of NEW_UID, NEW_GID and NEW_MODE. */
    GUEST_VOLUME_STAT = 190,   /* -> OK; then a DATA, one JSON object; then END */
    GUEST_VOLUME_LIST = 191,   /* DEPTH -> the same, with a DATA for each entry */
    GUEST_VOLUME_READ = 192,   /* -> OK; then DATA; then END */
    GUEST_VOLUME_WRITE = 193,  /* FORCE -> upload */
    GUEST_VOLUME_MKDIR = 194,  /* FORCE -> OK */
    GUEST_VOLUME_CHANGE = 195, /* -> OK */
    GUEST_VOLUME_REMOVE = 196, /* -> OK */
};

enum guest_field {
    FIELD_ERRNO = 1,
    FIELD_MESSAGE = 2,
    FIELD_VERSION = 3,
    FIELD_BUSY = 4, /* some process besides the guest exists */
    FIELD_ID = 5,
    FIELD_ARG = 6,
    FIELD_ENV = 7,
    FIELD_PATH = 8,
    FIELD_USER = 9,
    FIELD_TIMEOUT_MS = 10,
    FIELD_INPUT = 11,
    FIELD_KEEP_STDIN = 12,
    FIELD_KILL_ON_CLOSE = 13,
    FIELD_PID = 14,
    FIELD_CODE = 15,
    FIELD_SIGNAL = 16,
    FIELD_TIMED_OUT = 17,
    FIELD_OUT_OF_MEMORY = 18,
    FIELD_SIZE = 19,
    FIELD_MODE = 20,

    FIELD_EXCLUDE = 40,
    FIELD_TOOL = 41,
    FIELD_REQUEST = 42, /* JSON */

    FIELD_OWNER = 60,
    FIELD_FILE_NAME = 61,
    FIELD_OCTAL_MODE = 62,
    FIELD_STRIP = 63,
    FIELD_SESSION = 70,
    FIELD_CALL_PATH = 71, /* this and the next are laid over the session's, and do not last */
    FIELD_CALL_ENV = 72,
    FIELD_LABEL = 73,
    FIELD_BACKGROUND = 74,
    FIELD_COLUMNS = 75, /* asks for a terminal; with SESSION, for that session's own */
    FIELD_ROWS = 76,
    /* A record: ID, PID, LABEL, BACKGROUND, COLUMNS, STARTED_MS, STDOUT_AT and STDERR_AT (how much
     * it has written); once finished also ENDED_MS, CODE, SIGNAL, TIMED_OUT, OUT_OF_MEMORY and
     * KILLED. In a memento, STDOUT and STDERR hold the last of its output. */
    FIELD_PROCESS = 77,
    FIELD_STARTED_MS = 78,
    FIELD_ENDED_MS = 79,
    FIELD_KILLED = 80,
    FIELD_STDOUT_AT = 81,
    FIELD_STDERR_AT = 82,
    FIELD_STDOUT = 83,
    FIELD_STDERR = 84,
    FIELD_FOLLOW = 85,
    FIELD_QUIET = 86,
    FIELD_SESSION_STATE = 87, /* SESSION, PATH, ENV... */
    FIELD_PORT = 88,

    FIELD_DISK_FULL = 100, /* in a finished record: it failed while the sandbox could not write */

    FIELD_AUTHORITIES = 130, /* in a START, PEM: its variables override the ENV before it */
    /* In a start: its tree is no reason to stay awake. Beside BUSY: all that runs is of those. */
    FIELD_MAY_STALL = 131, /* in a START: a path may lead into a mount that does not answer */
    FIELD_PACED = 200,     /* in a WATCH that follows: the process waits for this watcher */

    FIELD_DISPENSABLE = 140,

    /* These three are for a start; see struct process_spec. */
    FIELD_LOGIN = 150,
    FIELD_MEMO = 151,
    FIELD_REJOINABLE =
        152,           /* also in a record. In a LIST: only those, and with PID only that one */
    FIELD_SLAIN = 153, /* in a record: its tree is gone, though output may be waiting */
    FIELD_STDOUT_SENT = 154, /* in a record: how much has gone to a client that it waits for */
    FIELD_STDERR_SENT = 155,
    FIELD_ON_BEHALF = 170, /* in a READ_FILE, WRITE_FILE or TOOL: see guest/behalf.h */
    FIELD_OFFSET = 171,
    FIELD_LENGTH = 172,
    FIELD_FROM_END = 173, /* the last LENGTH bytes */
    FIELD_TOTAL = 174,
    FIELD_XATTR_PREFIX = 175, /* the attributes whose names start so are replaced, */
    FIELD_XATTR = 176,        /* by these: a whole name, a NUL and the value */

    FIELD_NEW_UID = 190, /* these three are one more than the value, so that 0 is "not given" */
    FIELD_NEW_GID = 191,
    FIELD_NEW_MODE = 192,
    FIELD_VOLUME_FORCE = 193,
    FIELD_VOLUME_DEPTH = 194,

    FIELD_SERIES = 210, /* in a start and a record; see struct process_spec */
};
