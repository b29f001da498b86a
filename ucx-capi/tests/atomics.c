/* Every atomic operation, in both widths, on the library's memory and on the program's. */
#include "harness.h"

static uint64_t heap[4];

typedef union {
    uint32_t narrow;
    uint64_t wide;
    char bytes[8];
} word_t;

/* Bytes beyond `size` get a mark, so that an operation of the wrong width shows. */
static word_t word(uint64_t value, size_t size) {
    word_t word = {.wide = size == 8 ? value : 0x5a5a5a5a5a5a5a5a};
    if (size == 4) word.narrow = value;
    return word;
}

static ucp_request_param_t of_size(size_t size, void *reply, done_t *done) {
    uint32_t mask = UCP_OP_ATTR_FIELD_DATATYPE | (reply ? UCP_OP_ATTR_FIELD_REPLY_BUFFER : 0);
    ucp_request_param_t param = on_send(done, mask);
    param.datatype = ucp_dt_make_contig(size);
    param.reply_buffer = reply;
    return param;
}

#define OLD 0xf0f0f0f0fffffff0
#define OPERAND 0x1234567800ff0033
#define NEW 0x0badcafe76543210

static const struct {
    ucp_atomic_op_t op;
    uint64_t operand, result;
} cases[] = {
    {UCP_ATOMIC_OP_ADD, OPERAND, OLD + OPERAND}, {UCP_ATOMIC_OP_AND, OPERAND, OLD & OPERAND},
    {UCP_ATOMIC_OP_OR, OPERAND, OLD | OPERAND},  {UCP_ATOMIC_OP_XOR, OPERAND, OLD ^ OPERAND},
    {UCP_ATOMIC_OP_SWAP, OPERAND, OPERAND},      {UCP_ATOMIC_OP_CSWAP, OLD, NEW},
    {UCP_ATOMIC_OP_CSWAP, OPERAND, OLD},
};

static void check_case(window_t window, size_t index, size_t size, bool fetches) {
    snprintf(detail, sizeof detail, "(case %zu, %zu bytes, fetches %d)", index, size, fetches);
    word_t *target = (word_t *)window.bytes + 1;
    *target = word(OLD, size);
    /* For compare-and-swap, the reply buffer starts with the new value. */
    word_t operand = word(cases[index].operand, size), reply = word(NEW, size);
    done_t done;
    ucp_request_param_t param = of_size(size, fetches ? &reply : NULL, &done);
    void *request = ucp_atomic_op_nbx(to_bob, cases[index].op, &operand, 1, window.address + 8,
                                      window.key, &param);
    CHECK_OK(finish(request));
    CHECK_EQ(done.calls, request != NULL);
    if (fetches) CHECK_EQ(reply.wide, word(OLD, size).wide);
    CHECK_OK(finish(ucp_ep_flush_nbx(to_bob, &plain)));
    CHECK_EQ(target->wide, word(cases[index].result, size).wide);
}

static void check_cases(void *memory) {
    window_t window = open_window((ucp_mem_map_params_t){.address = memory}, sizeof heap);
    for (size_t size = 4; size <= 8; size += 4) {
        for (size_t i = 0; i < COUNT(cases); i++) {
            check_case(window, i, size, true);
            if (cases[i].op != UCP_ATOMIC_OP_SWAP && cases[i].op != UCP_ATOMIC_OP_CSWAP)
                check_case(window, i, size, false);
        }
    }
    close_window(window);
}

static void on_the_programs_memory(void) {
    check_cases(heap);
}
static void on_allocated_memory(void) {
    check_cases(NULL);
}

static void outstanding_fetches_each_get_their_own_value(void) {
    enum { FETCHES = 1000 };
    static uint64_t replies[FETCHES];
    static void *requests[FETCHES];
    static bool seen[FETCHES];
    window_t window = open_window((ucp_mem_map_params_t){.address = heap}, sizeof heap);
    done_t done;
    const uint64_t one = 1;
    for (int i = 0; i < FETCHES; i++) {
        ucp_request_param_t param = of_size(8, &replies[i], &done);
        requests[i] = ucp_atomic_op_nbx(to_bob, UCP_ATOMIC_OP_ADD, &one, 1, window.address,
                                        window.key, &param);
    }
    for (int i = 0; i < FETCHES; i++) {
        CHECK_OK(finish(requests[i]));
        CHECK(replies[i] < FETCHES && !seen[replies[i]]);
        seen[replies[i]] = true;
    }
    CHECK_EQ(heap[0], FETCHES);
    close_window(window);
}

/* Open MPI frees the request of a fetch, and then relies on a flush for the value. */
static void a_flush_completes_a_freed_fetch(void) {
    window_t window = open_window((ucp_mem_map_params_t){.address = heap}, sizeof heap);
    heap[0] = 41;
    uint64_t one = 1, reply = 0;
    done_t done;
    ucp_request_param_t param = of_size(8, &reply, &done);
    void *request =
        ucp_atomic_op_nbx(to_bob, UCP_ATOMIC_OP_ADD, &one, 1, window.address, window.key, &param);
    if (request) ucp_request_free(request);
    CHECK_OK(finish(ucp_worker_flush_nbx(alice, &plain)));
    CHECK(reply == 41 && heap[0] == 42 && done.calls == 0);
    close_window(window);
}

int main(void) {
    RUN_PAIR(on_the_programs_memory);
    RUN_PAIR(on_allocated_memory);
    RUN_PAIR(outstanding_fetches_each_get_their_own_value);
    RUN_PAIR(a_flush_completes_a_freed_fetch);
    return failures;
}
