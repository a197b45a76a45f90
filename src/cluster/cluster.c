#include "cluster/cluster.h"

#include "base/text.h"

static const struct cluster_settings settings = CLUSTER_SETTINGS_DEFAULT;
static _Thread_local char referral[ID_SIZE];

bool cluster_is_shared(void)
{
    return *settings.objects;
}

const char *cluster_node(void)
{
    return "";
}

const struct cluster_settings *cluster_settings(void)
{
    return &settings;
}

int cluster_check(maybe_unused struct error *err)
{
    return 0;
}

int cluster_find_node(maybe_unused const char *id, maybe_unused struct node *ret,
                      maybe_unused struct error *err)
{
    return 0;
}

int cluster_list_nodes(maybe_unused struct buf *nodes, maybe_unused struct error *err)
{
    return 0;
}

int cluster_refer(const char *node, struct error *err)
{
    text_copy(referral, sizeof(referral), node);
    return error_set(err, EREMOTE, "another node has it");
}

const char *cluster_referral(void)
{
    return referral;
}

int cluster_may_take(maybe_unused struct error *err)
{
    return 0;
}

int cluster_claim(maybe_unused const char *name, maybe_unused struct error *err)
{
    return 0;
}

int cluster_unclaim(maybe_unused const char *name, maybe_unused struct error *err)
{
    return 0;
}
