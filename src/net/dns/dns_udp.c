#include "net/dns/dns_udp.h"

#include <stdalign.h>
#include <stdlib.h>
#include <unistd.h>

#define QUERIES_PER_TURN 64
#define QUERY_SIZE_LIMIT 4096

struct dns_udp {
    struct dns_handler *handler;
    int descriptor;
    struct watch *watch; /* NULL once it is closed. */
    size_t exchange_count;
};

/* Both ends of a query, in the form that the kernel gives them and takes them back. */
struct route {
    struct sockaddr_storage asker;
    socklen_t asker_length;
    alignas(struct cmsghdr) char asked[64];
    size_t asked_length;
};

struct udp_exchange {
    struct dns_exchange exchange;
    struct dns_udp *udp;
    struct route route;
};

#ifdef __linux__
static void learn_asked_addresses(int descriptor, bool is_v6)
{
    int on = 1;
    setsockopt(descriptor, is_v6 ? IPPROTO_IPV6 : IPPROTO_IP, is_v6 ? IPV6_RECVPKTINFO : IP_PKTINFO,
               &on, sizeof(on));
}

/* The way back need not be the interface that the query came in by. */
static void forget_interface(struct msghdr *message)
{
    struct cmsghdr *asked = CMSG_FIRSTHDR(message);
    if (asked && asked->cmsg_level == IPPROTO_IP && asked->cmsg_type == IP_PKTINFO)
        ((struct in_pktinfo *)CMSG_DATA(asked))->ipi_ifindex = 0;
}
#else
#define learn_asked_addresses(descriptor, is_v6) ((void)0)
#define forget_interface(message) ((void)0)
#endif

static struct msghdr message_along(struct route *route, struct iovec *bytes)
{
    return (struct msghdr){
        .msg_name = &route->asker,
        .msg_namelen = route->asker_length,
        .msg_iov = bytes,
        .msg_iovlen = 1,
        .msg_control = route->asked_length ? route->asked : NULL,
        .msg_controllen = route->asked_length,
    };
}

static void end_exchange(struct dns_exchange *base, struct slice reply)
{
    struct udp_exchange *exchange = CONTAINER_OF(base, struct udp_exchange, exchange);
    struct iovec bytes = {(char *)reply.data, reply.length};
    struct msghdr message = message_along(&exchange->route, &bytes);
    struct dns_udp *udp = exchange->udp;
    if (reply.length && udp->watch)
        sendmsg(udp->descriptor, &message, 0);
    if (!--udp->exchange_count && !udp->watch)
        free(udp);
    free(exchange);
}

static ssize_t receive_packet(int descriptor, struct iovec room, struct route *route)
{
    *route = (struct route){
        .asker_length = sizeof(route->asker),
        .asked_length = sizeof(route->asked),
    };
    struct msghdr message = message_along(route, &room);
    ssize_t length = recvmsg(descriptor, &message, 0);
    forget_interface(&message);
    route->asker_length = message.msg_namelen;
    route->asked_length = message.msg_controllen;
    return length;
}

static void take_packet(struct dns_udp *udp, struct slice packet, const struct route *route)
{
    struct dns_query query;
    if (!dns_read_query(packet, &query))
        return;
    struct udp_exchange *exchange = xmalloc(sizeof(*exchange));
    *exchange = (struct udp_exchange){{.query = query, .end = end_exchange}, udp, *route};
    udp->exchange_count++;
    udp->handler->take(udp->handler, &exchange->exchange, packet);
}

static void on_readable(struct watch *watch, int events)
{
    (void)events;
    struct dns_udp *udp = watch->owner;
    for (int i = 0; i < QUERIES_PER_TURN; i++) {
        char packet[QUERY_SIZE_LIMIT];
        struct route route;
        ssize_t length =
            receive_packet(udp->descriptor, (struct iovec){packet, sizeof(packet)}, &route);
        if (length < 0)
            return;
        take_packet(udp, (struct slice){packet, (size_t)length}, &route);
    }
}

struct dns_udp *dns_udp_new(struct live *live, const struct address *address,
                            struct dns_handler *handler)
{
    int descriptor = bound_socket(address, SOCK_DGRAM);
    if (descriptor < 0)
        return NULL;
    learn_asked_addresses(descriptor, address->is_v6);
    struct dns_udp *udp = NEW(struct dns_udp);
    udp->handler = handler;
    udp->descriptor = descriptor;
    udp->watch = watch_new(live, descriptor, on_readable, udp);
    return udp;
}

void dns_udp_free(struct dns_udp *udp)
{
    watch_free(udp->watch);
    udp->watch = NULL;
    close(udp->descriptor);
    if (!udp->exchange_count)
        free(udp);
}
