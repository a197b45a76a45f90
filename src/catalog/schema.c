#include "catalog/schema.h"

const char *const schema_steps[] = {
    "CREATE TABLE sandboxes ("
    "  id TEXT PRIMARY KEY,"
    "  tenant TEXT NOT NULL,"
    "  name TEXT,"
    "  ephemeral INTEGER NOT NULL,"
    "  unprivileged INTEGER NOT NULL,"
    "  deleted INTEGER NOT NULL DEFAULT 0,"
    "  created_ms BIGINT NOT NULL"
    ") WITHOUT ROWID;"
    "CREATE UNIQUE INDEX sandboxes_by_name ON sandboxes (tenant, name) WHERE name IS NOT NULL;"
    "CREATE INDEX sandboxes_deleted ON sandboxes (id) WHERE deleted = 1;"
    "CREATE INDEX sandboxes_ephemeral ON sandboxes (id) WHERE ephemeral = 1;",
};

const int schema_version = ARRAY_LEN(schema_steps);
