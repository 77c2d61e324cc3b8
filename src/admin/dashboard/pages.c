/* What the control port serves with no token: the dashboard's files, which hold no data, and the
 * metrics. A drill's report is here too, behind a key of its own. */
#include <inttypes.h>

#include "admin/access.h"
#include "admin/route.h"
#include "report/formats/metrics.h"
#include "report/formats/report.h"
#include "json/json_value.h"

extern const struct embedded_file dashboard_files[];

/* No other page may frame it, and so trick a press of its buttons. */
static const char policy[] = "default-src 'none'; script-src 'self'; style-src 'self'; "
                             "connect-src 'self'; img-src data:; form-action 'none'; "
                             "base-uri 'none'; frame-ancestors 'none'";

/* A report's scripts are inline, so it is given no origin, and with that no way to the token. */
static const char report_policy[] = "sandbox allow-scripts; frame-ancestors 'none'";

static struct full_message page(const char *extension, const char *its_policy,
                                struct slice contents)
{
    struct head_draft draft;
    draft_init_response(&draft, 200);
    draft_add(&draft, SLICE("Content-Type"),
              !strcmp(extension, ".js")    ? SLICE("text/javascript; charset=utf-8")
              : !strcmp(extension, ".css") ? SLICE("text/css; charset=utf-8")
                                           : SLICE("text/html; charset=utf-8"));
    draft_add(&draft, SLICE("Content-Security-Policy"), slice_of(its_policy));
    draft_add(&draft, SLICE("Cross-Origin-Resource-Policy"), SLICE("same-origin"));
    draft_add(&draft, SLICE("X-Content-Type-Options"), SLICE("nosniff"));
    draft_add(&draft, SLICE("Cache-Control"), SLICE("private, no-cache"));
    return full_message_build(&draft, contents);
}

static struct full_message file_named(const char *name)
{
    struct slice contents = embedded_find(dashboard_files, name);
    if (!contents.data && !(contents = embedded_find(web_files, name)).data)
        return own_api.complain(404, "there is no such file");
    return page(strrchr(name, '.'), policy, contents);
}

static struct full_message report(const struct control *control)
{
    const struct admin *admin = control->admin;
    struct full_message response = refuse_unknown_reader(admin, control->request, control->query);
    if (response.head)
        return response;
    if (!admin->result)
        return own_api.complain(404, "only a drill that has its verdict has a report");
    struct buffer html = {0};
    report_html(result_mask(admin->result), &html);
    response = page(".html", report_policy, buffer_slice(&html));
    buffer_deinit(&html);
    return response;
}

static struct full_message file(const struct control *control)
{
    return file_named(control->arguments[0] ? control->arguments[0] : "dashboard.html");
}

static void add_toxiproxy_bytes(struct buffer *out, const struct proxies *proxies, bool is_sent)
{
    const char *name =
        is_sent ? "toxiproxy_proxy_sent_bytes_total" : "toxiproxy_proxy_received_bytes_total";
    metrics_family(out, name, "counter", is_sent ? "Bytes sent." : "Bytes received.");
    LIST_EACH (node, &proxies->all) {
        const struct proxy *proxy = CONTAINER_OF(node, struct proxy, node);
        for (enum stream stream = 0; stream < STREAM_COUNT; stream++) {
            const char *labels[][2] = {
                {"direction", stream == STREAM_UP ? "upstream" : "downstream"},
                {"listener", proxy->listen.text},
                {"proxy", proxy->name},
                {"upstream", proxy->upstream}};
            buffer_append(out, slice_of(name));
            for (size_t i = 0; i < COUNT_OF(labels); i++) {
                buffer_append(out, i ? SLICE(",") : SLICE("{"));
                metrics_label(out, labels[i][0], labels[i][1]);
            }
            buffer_format(out, "} %" PRIu64 "\n",
                          (is_sent ? proxy->set.sent : proxy->set.received)[stream]);
        }
    }
}

static struct full_message metrics(const struct control *control)
{
    const struct admin *admin = control->admin;
    struct buffer text = {0};
    metrics_of_testbed(admin->testbed, &text);
    for (int is_sent = 0; admin->options.has_proxy_metrics && is_sent <= 1; is_sent++)
        add_toxiproxy_bytes(&text, &admin->proxies, is_sent);
    struct full_message response =
        response_text(200, "text/plain; version=0.0.4; charset=utf-8", buffer_slice(&text));
    buffer_deinit(&text);
    return response;
}

static const struct route routes[] = {
    {"GET,HEAD", "/", file},
    {"GET,HEAD", "/dashboard", file},
    {"GET,HEAD", "/dashboard/", file},
    {"GET,HEAD", "/dashboard/report", report},
    {"GET,HEAD", "/dashboard/*", file},
    {NULL, "/metrics", metrics},
    {0},
};

static struct full_message complain(int status, const char *detail)
{
    return own_api.complain(status, detail);
}

const struct api pages_api = {.routes = routes,
                              .refuse = refuse_other_origins,
                              .complain = complain,
                              .id_header = "Squall-Request-Id"};
