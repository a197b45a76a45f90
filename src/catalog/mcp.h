/* The MCP sessions of a cluster. Only on PostgreSQL. */
#pragma once
#include "catalog/sandboxes.h"

#define MCP_SESSIONS_MAX 1024 /* of a tenant */
#define MCP_IDLE_S (24 * 60 * 60)
#define MCP_IMAGE_SIZE 513

struct mcp_row {
    char id[ID_SIZE], tenant[TENANT_SIZE];
    char named[SANDBOX_NAME_SIZE], image[MCP_IMAGE_SIZE]; /* either may be empty */
    char own[ID_SIZE];                                    /* its sandbox, if it has made one */
};

/* At the limit, the longest unused that has no sandbox of its own gives way. Returns whether there
 * was room. */
must_check int mcp_rows_add(struct db *db, const struct mcp_row *row, struct error *err);

/* Returns whether there is one. This counts as its use. */
must_check int mcp_rows_get(struct db *db, const char *tenant, const char *id, struct mcp_row *ret,
                            struct error *err);

/* Returns whether it has changed, which it does only if it is still as `row` has it. */
must_check int mcp_rows_set_own(struct db *db, const struct mcp_row *row, const char *own,
                                struct error *err);

must_check int mcp_rows_remove(struct db *db, const char *id, struct error *err);
