-- MCP sessions, which one machine keeps in memory. See catalog/mcp.h.

CREATE TABLE mcp_sessions (
  id TEXT COLLATE "C" PRIMARY KEY,
  tenant TEXT COLLATE "C" NOT NULL,
  named TEXT COLLATE "C" NOT NULL,
  image TEXT COLLATE "C" NOT NULL,
  own TEXT COLLATE "C" NOT NULL DEFAULT '',
  used_ms BIGINT NOT NULL
);
CREATE INDEX mcp_sessions_by_tenant ON mcp_sessions (tenant, used_ms);
