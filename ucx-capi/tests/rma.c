/* Put, get, flush and fence, on the library's memory and on the program's. */
#include "harness.h"

enum { SIZE = LONG + 64 };
static char sent[SIZE], received[SIZE], heap[SIZE];
static const size_t sizes[] = {0, 1, SHORT, MEDIUM, LONG};
static window_t window;

static void flush(void) {
    CHECK_OK(finish(ucp_ep_flush_nbx(to_bob, &plain)));
}

static void *put(const void *from, size_t count, size_t offset, const ucp_request_param_t *param) {
    return ucp_put_nbx(to_bob, from, count, window.address + offset, window.key, param);
}

static void *get(void *to, size_t count, size_t offset, const ucp_request_param_t *param) {
    return ucp_get_nbx(to_bob, to, count, window.address + offset, window.key, param);
}

static void every_size_goes_there_and_back(void) {
    for (size_t i = 0; i < 2 * COUNT(sizes); i++) {
        size_t size = sizes[i / 2];
        uint32_t mask = i % 2 && size > 0 ? UCP_OP_ATTR_FLAG_NO_IMM_CMPL : 0;
        fill(sent, size, i);
        done_t done;
        ucp_request_param_t param = on_send(&done, mask);
        void *request = put(sent, size, 3, &param);
        CHECK(request || !mask);
        CHECK_OK(finish(request));
        CHECK_EQ(done.calls, request != NULL);
        memset(sent, 0, size);
        flush();
        CHECK(is_zero(window.bytes, 3) && holds(window.bytes + 3, size, i));
        CHECK(is_zero(window.bytes + 3 + size, 32));
        param = on_send(&done, mask);
        request = get(received, size, 3, &param);
        CHECK(request || !mask);
        CHECK_OK(finish(request));
        CHECK_EQ(done.calls, request != NULL);
        CHECK(holds(received, size, i) && is_zero(received + size, 32));
    }
}

static void a_worker_flush_completes_everything(void) {
    fill(sent, LONG, 1);
    for (size_t offset = 0; offset < LONG; offset += 1000) {
        void *request = put(sent + offset, 1000, offset, &plain);
        CHECK(!UCS_PTR_IS_ERR(request));
        if (request) ucp_request_free(request);
    }
    done_t done;
    ucp_request_param_t param = on_send(&done, 0);
    void *request = ucp_worker_flush_nbx(alice, &param);
    CHECK_OK(finish(request));
    CHECK(done.calls == (request != NULL) && holds(window.bytes, LONG, 1));
    /* Open MPI frees its gets too, and relies on the flush. */
    request = get(received, LONG, 0, &plain);
    if (request) ucp_request_free(request);
    flush();
    CHECK(holds(received, LONG, 1));
}

static void a_fence_orders_a_short_put_after_a_long_one(void) {
    char mark[8];
    for (int round = 0; round < 3; round++) {
        fill(sent, LONG, round);
        fill(mark, 8, 50 + round);
        void *first = put(sent, LONG, 0, &plain);
        CHECK_OK(ucp_worker_fence(alice));
        void *second = put(mark, 8, LONG - 8, &plain);
        AWAIT(holds(window.bytes + LONG - 8, 8, 50 + round));
        CHECK(holds(window.bytes, LONG - 8, round));
        CHECK_OK(finish(first));
        CHECK_OK(finish(second));
        flush();
        CHECK(holds(window.bytes + LONG - 8, 8, 50 + round));
    }
}

static void the_local_side_may_be_in_pieces(void) {
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                 .datatype = ucp_dt_make_iov()};
    for (size_t i = 2; i < COUNT(sizes); i++) {
        size_t size = sizes[i], cut = size / 3;
        fill(sent, size, i);
        ucp_dt_iov_t from[] = {{sent + cut, size - cut}, {sent, 0}, {sent, cut}};
        CHECK_OK(finish(put(from, 3, 0, &param)));
        flush();
        CHECK(memcmp(window.bytes, sent + cut, size - cut) == 0);
        CHECK(holds(window.bytes + size - cut, cut, i));
        ucp_dt_iov_t to[] = {{received + cut, size - cut}, {received, cut}};
        CHECK_OK(finish(get(to, 2, 0, &param)));
        CHECK(holds(received, size, i));
    }
}

static void counts_are_of_elements(void) {
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE,
                                 .datatype = ucp_dt_make_contig(8)};
    fill(sent, SHORT, 1);
    CHECK_OK(finish(put(sent, SHORT / 8, 0, &param)));
    flush();
    CHECK(holds(window.bytes, SHORT, 1));
    CHECK_OK(finish(get(received, SHORT / 8, 0, &param)));
    CHECK(holds(received, SHORT, 1));
}

static void a_list_puts_each_element_in_its_place(void) {
    window_t other = open_window((ucp_mem_map_params_t){0}, SIZE);
    void *buffers[] = {sent, sent + 1000, sent + 100000};
    size_t lengths[] = {SHORT, MEDIUM, 300000};
    char *places[] = {window.bytes + 500000, other.bytes + 5, window.bytes};
    uint64_t addresses[3];
    ucp_rkey_h keys[] = {window.key, other.key, window.key};
    for (int i = 0; i < 3; i++)
        fill(buffers[i], lengths[i], i), addresses[i] = (uintptr_t)places[i];
    ucp_dt_local_sgl_t local = {.field_mask =
                                    UCP_DT_LOCAL_SGL_FIELD_BUFFERS | UCP_DT_LOCAL_SGL_FIELD_LENGTHS,
                                .buffers = buffers,
                                .lengths = lengths};
    ucp_dt_remote_sgl_t remote = {.field_mask = UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS |
                                                UCP_DT_REMOTE_SGL_FIELD_LENGTHS |
                                                UCP_DT_REMOTE_SGL_FIELD_RKEYS,
                                  .remote_addrs = addresses,
                                  .lengths = lengths,
                                  .rkeys = keys};
    done_t done;
    ucp_request_param_t param =
        on_send(&done, UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE_DATATYPE |
                           UCP_OP_ATTR_FIELD_REMOTE | UCP_OP_ATTR_FIELD_REMOTE_COUNT);
    param.datatype = param.remote_datatype = ucp_dt_make_sgl();
    param.remote = &remote, param.remote_count = 3;
    void *request =
        ucp_put_nbx(to_bob, &local, 3, UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, &param);
    explicit_bzero(&local, sizeof local);
    explicit_bzero(&remote, sizeof remote);
    CHECK_OK(finish(request));
    CHECK_EQ(done.calls, request != NULL);
    flush();
    for (int i = 0; i < 3; i++) CHECK(holds(places[i], lengths[i], i));
    close_window(other);
}

static void a_list_takes_counts_and_strides_both_ways(void) {
    enum { BLOCK = 24, BLOCKS = 5000, STRIDE = 40 };
    void *buffer = sent;
    size_t block = BLOCK, count = BLOCKS, stride = STRIDE;
    uint64_t address = window.address + 7;
    ucp_dt_local_sgl_t local = {.field_mask = UCP_DT_LOCAL_SGL_FIELD_BUFFERS | UCP_DT_LOCAL_SGL_FIELD_LENGTHS |
                                              UCP_DT_LOCAL_SGL_FIELD_COUNTS | UCP_DT_LOCAL_SGL_FIELD_STRIDES,
                                .buffers = &buffer, .lengths = &block, .counts = &count, .strides = &stride};
    ucp_dt_remote_sgl_t remote = {.field_mask = UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS | UCP_DT_REMOTE_SGL_FIELD_RKEYS,
                                  .remote_addrs = &address, .rkeys = &window.key};
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FIELD_REMOTE_DATATYPE |
                                                 UCP_OP_ATTR_FIELD_REMOTE | UCP_OP_ATTR_FIELD_REMOTE_COUNT,
                                 .datatype = ucp_dt_make_sgl(), .remote_datatype = ucp_dt_make_sgl(),
                                 .remote = &remote, .remote_count = 1};
    for (int i = 0; i < BLOCKS; i++) fill(sent + i * STRIDE, BLOCK, i);
    CHECK_OK(finish(ucp_put_nbx(to_bob, &local, 1, UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, &param)));
    flush();
    buffer = received;
    CHECK_OK(finish(ucp_get_nbx(to_bob, &local, 1, UCP_REMOTE_ADDR_INVALID, UCP_RKEY_INVALID, &param)));
    for (int i = 0; i < BLOCKS; i++) {
        CHECK(holds(window.bytes + 7 + i * BLOCK, BLOCK, i) && holds(received + i * STRIDE, BLOCK, i));
        CHECK(is_zero(received + i * STRIDE + BLOCK, STRIDE - BLOCK));
    }
}

static void an_access_goes_on_into_the_next_mapping_only_if_that_allows_it(void) {
    enum { HALF = SIZE / 2 };
    window = open_window((ucp_mem_map_params_t){.address = heap}, HALF);
    ucp_mem_map_params_t next = {UCP_MEM_MAP_PARAM_FIELD_PROT, .address = window.bytes + HALF,
                                 .prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ};
    window_t read_only = open_window(next, HALF);
    fill(sent, 2 * HALF, 1);
    CHECK_EQ(finish(put(sent, 2 * HALF, 0, &plain)), UCS_ERR_INVALID_ADDR);
    flush();
    CHECK(is_zero(window.bytes, 2 * HALF));
    close_window(read_only);
    open_window((ucp_mem_map_params_t){.address = next.address}, HALF);
    CHECK_OK(finish(put(sent, 2 * HALF, 0, &plain)));
    flush();
    CHECK(holds(window.bytes, 2 * HALF, 1));
}

static void (*test)(void);

static void on_both_kinds_of_memory(void) {
    for (int allocated = 0; allocated < 2; allocated++) {
        snprintf(detail, sizeof detail, "(%s memory)", allocated ? "allocated" : "the program's");
        window = open_window((ucp_mem_map_params_t){.address = allocated ? NULL : heap}, SIZE);
        memset(window.bytes, 0, SIZE);
        memset(received, 0, SIZE);
        test();
        close_window(window);
    }
}

#define RUN_ON_WINDOWS(name) (test = name, run(#name, on_both_kinds_of_memory, true))

int main(void) {
    RUN_ON_WINDOWS(every_size_goes_there_and_back);
    RUN_ON_WINDOWS(a_worker_flush_completes_everything);
    /* On TCP, UCX blocks at a fence until Bob makes progress. */
    if (ours() || !over_tcp()) RUN_ON_WINDOWS(a_fence_orders_a_short_put_after_a_long_one);
    RUN_ON_WINDOWS(the_local_side_may_be_in_pieces);
    RUN_ON_WINDOWS(counts_are_of_elements);
    /* UCX has no protocol for lists on these transports. */
    if (ours()) RUN_ON_WINDOWS(a_list_puts_each_element_in_its_place);
        if (ours()) RUN_ON_WINDOWS(a_list_takes_counts_and_strides_both_ways);
    if (ours()) RUN_PAIR(an_access_goes_on_into_the_next_mapping_only_if_that_allows_it);
    return failures;
}
