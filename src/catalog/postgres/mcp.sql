-- MCP sessions, which one machine keeps in memory. See catalog/mcp.h.

CREATE TABLE mcp_sessions (
  id TEXT COLLATE "C" PRIMARY KEY,
  tenant TEXT COLLATE "C" NOT NULL,
  named TEXT NOT NULL,
  image TEXT NOT NULL,
  own TEXT NOT NULL DEFAULT '',
  used_ms BIGINT NOT NULL
);
CREATE INDEX mcp_sessions_by_tenant ON mcp_sessions (tenant, used_ms);
