/* Prints what the library does in the named scenario, or with "list" their names. `cargo xtask clients` compares that
 * with what UCX prints. */
#include "scenarios.h"
#define MIB (1 << 20)
static char source[16 * MIB], target[16 * MIB], small[64];
static int calls;
static uint64_t attr;
static ucp_ep_h reply;
static ucs_status_t verdict;
static void *desc;

static ucs_status_t on_am(void *a, const void *h, size_t hl, void *d, size_t n, const ucp_am_recv_param_t *p) {
    calls++;
    attr = p->recv_attr;
    reply = p->reply_ep;
    desc = d;
    return verdict;
}

static void sync_in_place(void) {
    endpoint_t *e = link_to(alice, alice, 0, 0);
    ucp_tag_recv_nbx(alice, small, 8, 1, -1, &plain);
    printf("sync send to a posted receive returns %s\n", kind(ucp_tag_send_sync_nbx(e->ep, source, 8, 1, &plain)));
}

static void no_loopback(void) {
    endpoint_t *x = link_to(alice, alice, 0, UCP_EP_PARAMS_FLAGS_NO_LOOPBACK),
               *y = link_to(alice, alice, 0, UCP_EP_PARAMS_FLAGS_NO_LOOPBACK);
    char gx[2] = "-", gy[2] = "-";
    size_t n;
    done(ucp_stream_send_nbx(x->ep, "x", 1, &plain));
    done(ucp_stream_send_nbx(y->ep, "y", 1, &plain));
    spin(.1);
    done(ucp_stream_recv_nbx(x->ep, gx, 1, &n, &plain));
    done(ucp_stream_recv_nbx(y->ep, gy, 1, &n, &plain));
    printf("x reads %s, y reads %s\n", gx, gy);
}

static void two_streams(void) {
    endpoint_t *a1 = link_to(alice, bob, 0, 0), *a2 = link_to(alice, bob, 0, 0), *b1 = link_to(bob, alice, 0, 0),
               *b2 = link_to(bob, alice, 0, 0);
    char g1[5] = "----", g2[5] = "----";
    size_t n;
    ucp_request_param_t all = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_STREAM_RECV_FLAG_WAITALL};
    for (int i = 0; i < 2; i++) {
        done(ucp_stream_send_nbx(a1->ep, "11", 2, &plain));
        done(ucp_stream_send_nbx(a2->ep, "22", 2, &plain));
        spin(.05);
    }
    done(ucp_stream_recv_nbx(b1->ep, g1, 4, &n, &all));
    done(ucp_stream_recv_nbx(b2->ep, g2, 4, &n, &all));
    printf("first reads %s, second reads %s\n", g1, g2);
}

static void close_sibling_read(void) {
    endpoint_t *a1 = link_to(alice, bob, 0, 0), *a2 = link_to(alice, bob, 0, 0), *b1 = link_to(bob, alice, 0, 0),
               *b2 = link_to(bob, alice, 0, 0);
    size_t n;
    done(ucp_stream_send_nbx(a1->ep, "1", 1, &plain));
    done(ucp_stream_recv_nbx(b1->ep, small, 1, &n, &plain));
    ucs_status_ptr_t r = ucp_stream_recv_nbx(b2->ep, small, 1, &n, &plain);
    done(ucp_ep_close_nbx(b1->ep, &plain));
    done(ucp_stream_send_nbx(a2->ep, "2", 1, &plain));
    printf("read on the other endpoint: %s\n", TEXT(done(r)));
}

static void force_sibling(void) {
    endpoint_t *a1 = link_to(alice, bob, 1, 0), *a2 = link_to(alice, bob, 1, 0);
    works(a1, bob);
    works(a2, bob);
    ucs_status_ptr_t r = force(a1);
    printf("force close returns %s; ", kind(r));
    done(r);
    spin(.3);
    printf("sibling: %s, errors %d\n", works(a2, bob), a2->errors);
}

static void force_reverse(void) {
    endpoint_t *a = link_to(alice, bob, 1, 0), *b = link_to(bob, alice, 1, 0);
    works(a, bob);
    works(b, alice);
    done(force(a));
    spin(.5);
    printf("reverse errors %d (%s); ", b->errors, TEXT(b->error));
    printf("reverse: %s; ", works(b, alice));
    printf("new: %s\n", works(link_to(alice, bob, 1, 0), bob));
}

static void close_reverse(void) {
    endpoint_t *a = link_to(alice, bob, 1, 0), *b = link_to(bob, alice, 1, 0);
    works(a, bob);
    works(b, alice);
    done(ucp_ep_close_nbx(a->ep, &plain));
    spin(.5);
    printf("reverse errors %d (%s); ", b->errors, TEXT(b->error));
    printf("reverse: %s\n", works(b, alice));
}

static void force_pending(void) {
    endpoint_t *a = link_to(alice, bob, 1, 0);
    works(a, bob);
    ucs_status_ptr_t s = ucp_tag_send_nbx(a->ep, source, 4 * MIB, 1, &plain);
    spin(.1);
    ucs_status_ptr_t r = force(a);
    printf("force close returns %s; ", kind(r));
    done(r);
    printf("send: %s\n", TEXT(done(s)));
}

static void force_sockets(void) {
    listen_on(bob);
    endpoint_t *c = create(alice, dialing(), 1), *s = accept_on(bob);
    works(c, bob);
    ucs_status_ptr_t r = force(c);
    printf("force close returns %s; ", kind(r));
    done(r);
    UNTIL(s->errors);
    printf("server hears %s; ", TEXT(s->error));
    printf("its force close returns %s\n", kind(force(s)));
}

static void close_failed(void) {
    listen_on(bob);
    endpoint_t *c = create(alice, dialing(), 1), *s = accept_on(bob);
    works(c, bob);
    done(force(c));
    UNTIL(s->errors);
    printf("send %s; ", TEXT(done(ucp_tag_send_nbx(s->ep, small, 8, 1, &plain))));
    printf("ep flush %s; ", TEXT(done(ucp_ep_flush_nbx(s->ep, &plain))));
    printf("worker flush %s; ", TEXT(done(ucp_worker_flush_nbx(bob, &plain))));
    printf("graceful close %s\n", TEXT(done(ucp_ep_close_nbx(s->ep, &plain))));
}

static void close_then_receive(void) {
    listen_on(bob);
    endpoint_t *c = create(alice, dialing(), 1);
    accept_on(bob);
    works(c, bob);
    ucs_status_ptr_t s = ucp_tag_send_nbx(c->ep, source, 4 * MIB, 1, &plain);
    spin(.1);
    printf("close %s; ", TEXT(done(ucp_ep_close_nbx(c->ep, &plain))));
    printf("unreceived send %s\n", TEXT(done(s)));
}

static void close_handshake(void) {
    listen_on(bob);
    endpoint_t *c = create(alice, dialing(), 1), *s = accept_on(bob);
    works(c, bob);
    spin(.1);
    ucs_status_ptr_t r = ucp_ep_close_nbx(s->ep, &plain);
    printf("graceful close returns %s; ", kind(r));
    done(r);
    printf("the peer has been told: %d; ", c->errors);
    printf("its own close: %s\n", TEXT(done(ucp_ep_close_nbx(c->ep, &plain))));
}

static void am_reject(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    handler(bob, on_am, 0);
    verdict = UCS_ERR_REJECTED;
    printf("handler refuses a rendezvous; the sender gets %s\n",
           TEXT(done(am(a, 1, source, MIB, UCP_AM_SEND_FLAG_RNDV))));
}

static void am_drop(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    handler(bob, on_am, 0);
    printf("handler drops a rendezvous; the sender gets %s\n",
           TEXT(done(am(a, 1, source, MIB, UCP_AM_SEND_FLAG_RNDV))));
}

static void am_unhandled(void) {
    endpoint_t *a = link_to(alice, bob, 1, 0);
    handler(bob, on_am, 0);
    printf("short %s; ", TEXT(done(am(a, 0, small, 8, 0))));
    spin(.2);
    printf("long %s; ", TEXT(done(am(a, 0, source, MIB, 0))));
    printf("errors %d; then %s\n", a->errors, works(a, bob));
}

static void am_early(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    works(a, bob);
    done(am(a, 1, small, 8, 0));
    usleep(300000);
    handler(bob, on_am, 0);
    UNTIL(calls);
    printf("sent before the handler was set, with no progress between: %d call\n", calls);
}

static void am_reply_two(void) {
    listen_on(bob);
    endpoint_t *c1 = create(alice, dialing(), 1), *s1 = accept_on(bob), *c2 = create(alice, dialing(), 1),
               *s2 = accept_on(bob);
    handler(bob, on_am, 0);
    done(am(c2, 1, small, 8, UCP_AM_SEND_FLAG_REPLY));
    UNTIL(calls);
    printf("reply_ep is the %s\n", reply == s2->ep ? "second" : reply == s1->ep ? "first" : "neither");
}

static void am_reply_addr(void) {
    endpoint_t *a1 = link_to(alice, bob, 0, 0), *a2 = link_to(alice, bob, 0, 0);
    handler(bob, on_am, 0);
    done(am(a1, 1, small, 8, UCP_AM_SEND_FLAG_REPLY));
    UNTIL(calls);
    ucp_ep_h r1 = reply;
    done(am(a2, 1, small, 8, UCP_AM_SEND_FLAG_REPLY));
    UNTIL(calls == 2);
    printf("two endpoints have %s reply_ep\n", reply == r1 ? "the same" : "different");
}

static void am_reply_later(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    handler(bob, on_am, 0);
    done(am(a, 1, small, 8, UCP_AM_SEND_FLAG_REPLY));
    UNTIL(calls);
    printf("an endpoint made later %s the reply_ep\n", link_to(bob, alice, 0, 0)->ep == reply ? "is" : "is not");
}

static void am_inf(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    handler(bob, on_am, UCP_AM_FLAG_WHOLE_MSG | UCP_AM_FLAG_PERSISTENT_DATA);
    done(am(a, 1, source, MIB, 0));
    UNTIL(calls);
    printf("RNDV_THRESH=inf, 1 MiB: the handler gets %s\n",
           attr & UCP_AM_RECV_ATTR_FLAG_RNDV ? "a rendezvous descriptor" : "the data");
}

static void tag_inf(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    printf("RNDV_THRESH=inf, 1 MiB, no receive: %s\n", TEXT(done(ucp_tag_send_nbx(a->ep, source, MIB, 1, &plain))));
}

static void am_empty(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    handler(bob, on_am, UCP_AM_FLAG_PERSISTENT_DATA);
    done(am(a, 1, NULL, 0, 0));
    UNTIL(calls);
    printf("empty: attr %#lx; ", attr);
    done(am(a, 1, NULL, 0, UCP_AM_SEND_FLAG_RNDV));
    UNTIL(calls == 2);
    printf("empty by rendezvous: attr %#lx\n", attr);
}

static void am_release_rndv(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    handler(bob, on_am, 0);
    verdict = UCS_INPROGRESS;
    ucs_status_ptr_t s = am(a, 1, source, MIB, 0);
    UNTIL(calls);
    ucp_am_data_release(bob, desc);
    printf("the sender gets %s\n", TEXT(done(s)));
}

static void am_short_room(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    handler(bob, on_am, 0);
    verdict = UCS_INPROGRESS;
    ucs_status_ptr_t s = am(a, 1, source, MIB, 0);
    UNTIL(calls);
    printf("receive %s; ", TEXT(done(ucp_am_recv_data_nbx(bob, desc, target, MIB / 2, &plain))));
    printf("send %s\n", TEXT(done(s)));
}

static void fence_then_tag(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    ucp_rkey_h k = key(a, map(target, sizeof target, 0));
    int stale = 0;
    for (int i = 1; i <= 10; i++) {
        memset(source, i, sizeof source);
        ucs_status_ptr_t r = ucp_tag_recv_nbx(bob, small, 1, 1, -1, &plain),
                         p = ucp_put_nbx(a->ep, source, sizeof source, (uintptr_t)target, k, &plain);
        ucp_worker_fence(alice);
        ucs_status_ptr_t s = ucp_tag_send_nbx(a->ep, "x", 1, 1, &plain);
        done(r);
        stale += target[sizeof target - 1] != i;
        done(p);
        done(s);
        done(ucp_worker_flush_nbx(alice, &plain));
    }
    printf("put, fence, tag: the tag came first %s\n", stale ? "at times" : "never");
}

static void fence_then_am(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    ucp_rkey_h k = key(a, map(target, sizeof target, 0));
    int stale = 0;
    handler(bob, on_am, 0);
    for (int i = 1; i <= 10; i++) {
        memset(source, i, sizeof source);
        ucs_status_ptr_t p = ucp_put_nbx(a->ep, source, sizeof source, (uintptr_t)target, k, &plain);
        ucp_worker_fence(alice);
        ucs_status_ptr_t s = am(a, 1, small, 8, 0);
        UNTIL(calls == i);
        stale += target[sizeof target - 1] != i;
        done(p);
        done(s);
        done(ucp_worker_flush_nbx(alice, &plain));
    }
    printf("put, fence, active message: the message came first %s\n", stale ? "at times" : "never");
}

static void local_addr(void) {
    listen_on(bob);
    struct sockaddr_in me = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    ucp_ep_params_t p = dialing();
    ucp_ep_h ep;
    p.field_mask |= UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR;
    p.local_sockaddr = (ucs_sock_addr_t){(void *)&me, sizeof me};
    printf("LOCAL_SOCK_ADDR 127.0.0.1:0: %s\n", TEXT(ucp_ep_create(alice, &p, &ep)));
}

static void ep_query(void) {
    listen_on(bob);
    endpoint_t *c = create(alice, dialing(), 1), *s = accept_on(bob);
    works(c, bob);
    ucp_ep_attr_t x = {UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR}, y = {UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR};
    OK(ucp_ep_query(c->ep, &x));
    OK(ucp_ep_query(s->ep, &y));
    printf("client's local port %s the server's remote port\n",
           ((struct sockaddr_in *)&x.local_sockaddr)->sin_port == ((struct sockaddr_in *)&y.remote_sockaddr)->sin_port
               ? "is"
               : "is not");
}

static void refused(void) {
    listen_on(bob);
    ucp_listener_destroy(listener);
    endpoint_t *c = create(alice, dialing(), 1);
    ucs_status_ptr_t s = ucp_tag_send_nbx(c->ep, small, 8, 1, &plain);
    /* UCX has two statuses for this, and timing picks one. */
    printf("send fails: %d; ", done(s) < 0);
    UNTIL(c->errors);
    printf("handler calls: %d\n", c->errors);
}

static void gone_worker(void) {
    ucp_address_t *a;
    size_t n;
    ucp_ep_h ep;
    OK(ucp_worker_get_address(bob, &a, &n));
    ucp_worker_destroy(bob);
    bob = NULL;
    static endpoint_t e;
    ucp_ep_params_t p = {.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER |
                                       UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
                         .address = a,
                         .err_mode = UCP_ERR_HANDLING_MODE_PEER,
                         .err_handler = {on_error, &e}};
    ucs_status_t s = ucp_ep_create(alice, &p, &ep);
    if (!s) {
        ucp_tag_send_nbx(ep, small, 8, 1, &plain);
        UNTIL(e.errors);
    }
    printf("to a worker that has gone: create %d, handler %d\n", s, e.error);
}

static void rejected(void) {
    listen_on(bob);
    endpoint_t *c = create(alice, dialing(), 1);
    ucs_status_ptr_t s = ucp_tag_send_nbx(c->ep, small, 8, 1, &plain);
    UNTIL(call);
    ucp_listener_reject(listener, call);
    printf("send %s; ", TEXT(done(s)));
    UNTIL(c->errors);
    printf("handler %s\n", TEXT(c->error));
}

static void accept_after_destroy(void) {
    listen_on(bob);
    endpoint_t *c = create(alice, dialing(), 1), *s = accept_on(bob);
    ucp_listener_destroy(listener);
    printf("%s\n", works(c, bob));
}

static void stream_at_close(void) {
    listen_on(bob);
    endpoint_t *c = create(alice, dialing(), 1), *s = accept_on(bob);
    size_t n = 0;
    works(c, bob);
    done(ucp_stream_send_nbx(c->ep, "abc", 3, &plain));
    done(ucp_ep_close_nbx(c->ep, &plain));
    UNTIL(s->errors);
    printf("read of what was left: %s", TEXT(done(ucp_stream_recv_nbx(s->ep, small, 8, &n, &plain))));
    printf(", %zu bytes; ", n);
    printf("next: %s\n", TEXT(done(ucp_stream_recv_nbx(s->ep, small, 8, &n, &plain))));
}

static void device_feature(void) {
    ucp_context_h c;
    ucp_params_t p = {.field_mask = UCP_PARAM_FIELD_FEATURES,
                      .features = UCP_FEATURE_RMA | UCP_FEATURE_AM | UCP_FEATURE_DEVICE};
    printf("UCP_FEATURE_DEVICE with no GPU: %s\n", TEXT(ucp_init(&p, NULL, &c)));
}

static void newer_bit(void) {
    ucp_worker_h w;
    ucp_worker_params_t p = {.field_mask = UCS_BIT(20)};
    printf("a mask bit of a newer header: %s\n", TEXT(ucp_worker_create(context, &p, &w)));
}

static long locked(void) {
    char l[99];
    long k = 0;
    FILE *f = fopen("/proc/self/status", "r");
    while (fgets(l, 99, f)) sscanf(l, "VmLck: %ld", &k);
    fclose(f);
    return k;
}

static void map_lock(void) {
    map(NULL, MIB, UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_LOCK);
    printf("VmLck %s\n", locked() ? "grew" : "is 0");
}

static void map_fixed_over(void) {
    void *p = mmap(0, MIB, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    ucp_mem_h m;
    ucp_mem_map_params_t q = {
        .field_mask = 7, .address = p, .length = MIB, .flags = UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED};
    printf("FIXED over a PROT_NONE reservation: %s\n", TEXT(ucp_mem_map(context, &q, &m)));
}

static void many(int count, unsigned flags) {
    struct rlimit l = {1024, 1024};
    setrlimit(RLIMIT_NOFILE, &l);
    int i;
    ucs_status_t s = 0;
    for (i = 0; i < count && !s; i++) {
        ucp_mem_h m;
        ucp_mem_map_params_t q = {
            .field_mask = 7, .address = flags ? NULL : source + i * 64, .length = flags ? 4096 : 64, .flags = flags};
        s = ucp_mem_map(context, &q, &m);
    }
    printf("with 1024 descriptors, mapping %d: %s\n", i, TEXT(s));
}

static void many_maps(void) { many(200000, 0); }

static void many_allocs(void) { many(3000, UCP_MEM_MAP_ALLOCATE); }

static void adjacent(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    char *page = aligned_alloc(4096, 4096);
    ucp_rkey_h k = key(a, map(page, 64, 0));
    printf("put past the range, within its page: %s\n",
           TEXT(done(ucp_put_nbx(a->ep, small, 8, (uintptr_t)page + 64, k, &plain))));
}

static void spanning(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    ucp_rkey_h k = key(a, map(target, MIB, 0));
    map(target + MIB, MIB, 0);
    memset(source, 7, 2 * MIB);
    printf("put over two mappings %s; ", TEXT(done(ucp_put_nbx(a->ep, source, 2 * MIB, (uintptr_t)target, k, &plain))));
    done(ucp_ep_flush_nbx(a->ep, &plain));
    printf("get %s; ", TEXT(done(ucp_get_nbx(a->ep, small, 8, (uintptr_t)target + MIB - 4, k, &plain))));
    printf("last bytes %d %d\n", target[2 * MIB - 1], small[7]);
}

static void status_texts(void) {
    for (int status = UCS_INPROGRESS; status >= UCS_ERR_LAST; status--) puts(TEXT(status));
}

static void remap(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    ucp_mem_h m1 = map(target, MIB, 0), m2 = map(target, MIB, 0);
    ucp_rkey_h k = key(a, m2);
    ucp_mem_unmap(context, m1);
    printf("put %s; ", TEXT(done(ucp_put_nbx(a->ep, "z", 1, (uintptr_t)target, k, &plain))));
    printf("flush %s; ", TEXT(done(ucp_ep_flush_nbx(a->ep, &plain))));
    printf("got %c\n", target[0]);
}

static void other_context(void) {
    ucp_context_h first = context;
    ucp_params_t p = {.field_mask = UCP_PARAM_FIELD_FEATURES, .features = ALL};
    endpoint_t *a = link_to(alice, bob, 0, 0);
    OK(ucp_init(&p, NULL, &context));
    ucp_rkey_h k = key(a, map(target, MIB, 0));
    context = first;
    printf("key of another context of the target: put %s; ",
           TEXT(done(ucp_put_nbx(a->ep, "z", 1, (uintptr_t)target, k, &plain))));
    printf("flush %s\n", TEXT(done(ucp_ep_flush_nbx(a->ep, &plain))));
}

static void signal_first(void) {
    int fd;
    OK(ucp_worker_get_efd(alice, &fd));
    spin(.05);
    ucp_worker_signal(alice);
    step();
    step();
    printf("signal, progress, arm: %s; ", TEXT(ucp_worker_arm(alice)));
    step();
    printf("again: %s\n", TEXT(ucp_worker_arm(alice)));
}

static void arm_unexpected(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    works(a, bob);
    int fd;
    OK(ucp_worker_get_efd(bob, &fd));
    while (ucp_worker_progress(bob) || ucp_worker_arm(bob));
    ucs_status_ptr_t s = ucp_tag_send_nbx(a->ep, small, 8, 1, &plain);
    for (int i = 0; i < 100; i++) ucp_worker_progress(alice);
    usleep(300000);
    struct pollfd p = {fd, POLLIN};
    printf("an unexpected message wakes: %d; ", poll(&p, 1, 500));
    unsigned n = 0;
    for (int i = 0; i < 10; i++) n += ucp_worker_progress(bob);
    printf("progress counts it: %d\n", n > 0);
}

static void late_arm(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    works(a, bob);
    int fd;
    OK(ucp_worker_get_efd(bob, &fd));
    spin(.05);
    ucp_tag_recv_info_t i;
    while (ucp_worker_progress(bob) || ucp_worker_arm(bob));
    ucp_worker_progress(bob);
    int seen = !!ucp_tag_probe_nb(bob, 1, -1, 0, &i);
    ucp_tag_send_nbx(a->ep, small, 8, 1, &plain);
    for (int i = 0; i < 100; i++) ucp_worker_progress(alice);
    usleep(300000);
    struct pollfd p = {fd, POLLIN};
    int told = ucp_worker_progress(bob) || ucp_worker_arm(bob) == UCS_ERR_BUSY || poll(&p, 1, 500);
    printf("probe (%d), a pause in which a message comes, progress and arm: %s\n", seen,
           told ? "told" : "sleeps for ever");
}

static void put_then_sleep(void) {
    endpoint_t *a = link_to(alice, bob, 0, 0);
    ucp_rkey_h k = key(a, map(target, MIB, 0));
    works(a, bob);
    int fd;
    OK(ucp_worker_get_efd(bob, &fd));
    spin(.05);
    ucp_put_nbx(a->ep, "z", 1, (uintptr_t)target, k, &plain);
    for (int i = 0; i < 100; i++) ucp_worker_progress(alice);
    usleep(300000);
    struct pollfd p = {fd, POLLIN};
    printf("a put in a pause: %s\n",
           ucp_worker_progress(bob) || ucp_worker_arm(bob) == UCS_ERR_BUSY || poll(&p, 1, 500) ? "told" : "not told");
}

static void config_bad(void) {
    ucp_config_t *c;
    OK(ucp_config_read(NULL, NULL, &c));
    const char *t[][2] = {{"SEG_SIZE", "3M"},      {"SEG_SIZE", "junk"}, {"TLS", "nonsense"},
                          {"RNDV_SCHEME", "junk"}, {"NO_SUCH", "1"},     {"NET_DEVICES", "lo:1"}};
    for (int i = 0; i < 6; i++) printf("%s=%s: %s; ", t[i][0], t[i][1], TEXT(ucp_config_modify(c, t[i][0], t[i][1])));
    puts("");
}

static void config_print(void) {
    ucp_config_t *c;
    OK(ucp_config_read(NULL, NULL, &c));
    ucp_config_modify(c, "SEG_SIZE", "3M");
    char *b;
    size_t n;
    FILE *f = open_memstream(&b, &n);
    ucp_config_print(c, f, NULL, UCS_CONFIG_PRINT_CONFIG);
    fclose(f);
    printf("SEG_SIZE=3M is %s\n", strstr(b, "UCX_SEG_SIZE=3M") ? "printed" : "not printed");
}

#define SCENARIO(f) {#f, f}

static struct {
    const char *name;
    void (*run)(void);
} all[] = {SCENARIO(sync_in_place),
           SCENARIO(no_loopback),
           SCENARIO(two_streams),
           SCENARIO(close_sibling_read),
           SCENARIO(force_sibling),
           SCENARIO(force_reverse),
           SCENARIO(close_reverse),
           SCENARIO(force_pending),
           SCENARIO(force_sockets),
           SCENARIO(close_failed),
           SCENARIO(close_then_receive),
           SCENARIO(close_handshake),
           SCENARIO(am_reject),
           SCENARIO(am_drop),
           SCENARIO(am_unhandled),
           SCENARIO(am_early),
           SCENARIO(am_reply_two),
           SCENARIO(am_reply_addr),
           SCENARIO(am_reply_later),
           SCENARIO(am_inf),
           SCENARIO(tag_inf),
           SCENARIO(am_empty),
           SCENARIO(am_release_rndv),
           SCENARIO(am_short_room),
           SCENARIO(fence_then_tag),
           SCENARIO(fence_then_am),
           SCENARIO(local_addr),
           SCENARIO(ep_query),
           SCENARIO(refused),
           SCENARIO(gone_worker),
           SCENARIO(rejected),
           SCENARIO(accept_after_destroy),
           SCENARIO(stream_at_close),
           SCENARIO(device_feature),
           SCENARIO(newer_bit),
           SCENARIO(map_lock),
           SCENARIO(map_fixed_over),
           SCENARIO(many_maps),
           SCENARIO(many_allocs),
           SCENARIO(adjacent),
           SCENARIO(spanning),
           SCENARIO(status_texts),
           SCENARIO(remap),
           SCENARIO(other_context),
           SCENARIO(signal_first),
           SCENARIO(arm_unexpected),
           SCENARIO(late_arm),
           SCENARIO(put_then_sleep),
           SCENARIO(config_bad),
           SCENARIO(config_print)};

int main(int argc, char **argv) {
    setvbuf(stdout, NULL, _IONBF, 0);
    if (strstr(argv[1], "_inf")) setenv("UCX_RNDV_THRESH", "inf", 1);
    for (size_t i = 0; i < sizeof all / sizeof *all; i++)
        if (!strcmp(argv[1], "list"))
            puts(all[i].name);
        else if (!strcmp(argv[1], all[i].name)) {
            start();
            all[i].run();
        }
    _exit(0);
}
