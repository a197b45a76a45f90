/* Questions between nodes. An answer is {"answer": any}, or {"errno", "error"}. */
#include "base/text.h"
#include "link/internal.h"

#define ASK_ALL_MS 3000
#define SERVICE_PATH_SIZE 64

static struct link_service *services;

void link_offer(struct link_service *service)
{
    service->next = services;
    services = service;
}

static int answer(const struct link_service *service, struct http_request *request, json_t **ret,
                  struct error *err)
{
    cleanup(buf_done) struct buf text = { .limit = LINK_MESSAGE_MAX };
    cleanup(json_done) json_t *question = NULL;
    if (!service)
        return error_set(err, ENOSYS, "a node of another version was asked");
    if (http_body_read_all(request, &text, err) < 0 ||
        (text.len > 0 && json_parse(text.data, text.len, &question, err) < 0))
        return error_code(err);
    return service->answer(service->context, question, ret, err);
}

void ask_serve(struct http_request *request, const char *path)
{
    const struct link_service *service = services;
    const char *rest = strchrnul(path, '/');
    while (service && text_after(path, service->name) != rest)
        service = service->next;
    if (service && service->serve) {
        service->serve(service->context, request, rest);
        return;
    }
    cleanup(json_done) json_t *value = NULL;
    struct error err;
    http_respond_json(request, 200,
                      answer(service, request, &value, &err) >= 0
                          ? json_pack("{s:O?}", "answer", value)
                          : json_pack("{s:i, s:o}", "errno", err.code, "error",
                                      json_lossy(err.message, strlen(err.message))));
}

static int put(const struct node *node, const char *service, const json_t *question,
               int64_t deadline, struct trunk **ret, struct error *err)
{
    char path[SERVICE_PATH_SIZE];
    cleanup(trunk_done) struct trunk *trunk = NULL;
    text_format(path, sizeof(path), SERVICE_PREFIX "%s", service);
    if (trunk_take(node, false, &trunk, err) < 0 ||
        trunk_send(trunk, path, "ask", question, deadline, err) < 0)
        return error_code(err);
    *ret = take_ptr(&trunk);
    return 0;
}

static int hear(struct trunk *trunk, int64_t deadline, json_t **ret, struct error *err)
{
    cleanup(json_done) json_t *reply = NULL;
    if (trunk_receive(trunk, deadline, &reply, err) < 0)
        return error_code(err);
    trunk->reusable = true;
    json_t *value = json_object_get(reply, "answer");
    int code = (int)json_int(reply, "errno");
    /* Its referral has not come with it. */
    if (!value)
        return error_set(err, code == EREMOTE ? ECOMM : code, "%s", json_text(reply, "error"));
    if (ret)
        *ret = json_incref(value);
    return 0;
}

int link_ask(const char *id, const char *service, const json_t *question, int64_t deadline,
             json_t **ret, struct error *err)
{
    cleanup(trunk_done) struct trunk *trunk = NULL;
    struct node node;
    int found = cluster_find_node(id, &node, err);
    if (found <= 0)
        return found < 0 ? found : error_set(err, ECOMM, "the node that had it is lost");
    if (put(&node, service, question, deadline, &trunk, err) < 0)
        return error_code(err);
    return hear(trunk, deadline, ret, err);
}

int link_ask_all(const char *service, const json_t *question, json_t **ret, struct error *err)
{
    cleanup(buf_done) struct buf list = { .limit = NODES_MAX * sizeof(struct node) };
    cleanup(json_done) json_t *answers = json_array();
    if (cluster_is_shared() && cluster_list_nodes_now(&list, err) < 0)
        return error_code(err);
    const struct node *nodes = (const void *)list.data;
    size_t count = list.len / sizeof(*nodes);
    cleanup(mem_done) struct trunk **trunks = calloc(count + 1, sizeof(struct trunk *));
    if (!trunks || !answers)
        return error_memory(err);

    int silent = 0;
    struct error ignored;
    for (size_t i = 0; i < count; i++)
        if (!streq(nodes[i].id, cluster_node()))
            silent += put(&nodes[i], service, question, clock_ms() + ASK_ALL_MS, &trunks[i],
                          &ignored) < 0;
    int64_t deadline = clock_ms() + ASK_ALL_MS;
    for (size_t i = 0; i < count; i++) {
        json_t *value = NULL;
        silent += trunks[i] && (hear(trunks[i], deadline, &value, &ignored) < 0 ||
                                json_array_append_new(answers, value) < 0);
        trunk_done(&trunks[i]);
    }
    if (ret)
        *ret = take_ptr(&answers);
    return silent;
}
