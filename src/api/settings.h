/* What the operator chose. Fixed once the server is up; docs/settings.md describes each. */
#pragma once
#include "agent/settings.h"
#include "base/log.h"
#include "bucket/bindings.h"
#include "catalog/recorder.h"
#include "catalog/retention.h"
#include "cluster/settings.h"
#include "gateway/budget_settings.h"
#include "http/listen.h"
#include "metrics/drain.h"
#include "monitor/prices.h"
#include "net/settings.h"
#include "preview/settings.h"
#include "remote/remote.h"
#include "run/settings.h"
#include "sandbox/engine.h"

#define INSTANCE_TYPES_MAX 64
#define TENANT_SETTINGS_MAX 1024

struct repair_settings {
    uint32_t evaluation_timeout_ms;
    uint32_t run_timeout_ms;
    uint32_t max_time_ms; /* for a repair with its set-up, whatever its task asks for */
    uint32_t max_running;
    uint32_t max_memory_mb; /* for the files of all tasks together */
};

struct settings {
    char listen[LISTEN_ADDRESS_SIZE];
    uint32_t max_instances; /* 0 derives it from the machine's memory */
    uint32_t idle_s;
    uint32_t max_upload_mb;
    uint32_t disk_reserve_mb;
    struct instance_type instance_types[INSTANCE_TYPES_MAX];
    size_t instance_type_count;
    size_t default_instance_type; /* an index */
    struct tenant_config tenant_defaults, tenants[TENANT_SETTINGS_MAX];
    size_t tenant_count;
    struct service *services; /* a list */
    struct preview_settings previews;
    struct net_settings network;
    struct bindings buckets;
    struct audit_settings audit;
    struct journal_settings runs;
    struct retention_settings retention;
    struct budget_settings budgets;
    struct remote_settings remotes;
    struct repair_settings repair;
    struct agent_settings agents;
    struct prices prices;
    struct log_settings log;
    struct drain_settings drain;
    struct cluster_settings cluster;
};
