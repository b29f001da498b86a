/* Contiguous, iov and generic datatypes, in every pairing and with every kind of message. */
#include "harness.h"

typedef enum { CONTIGUOUS, IOV, GENERIC, KINDS } kind_t;
static const char *const kind_names[] = {"contiguous", "iov", "generic"};
static const size_t sizes[] = {0, SHORT, MEDIUM, (256 << 10) + 8};

/* One side of a transfer, described in one of the three ways. */
typedef struct {
    kind_t kind;
    size_t size;
    ucp_dt_iov_t iov[5];
    int starts, finishes;
    ucs_status_t unpack_status;
    void *buffer;
    size_t count;
    ucp_request_param_t param;
    done_t done;
    unsigned char bytes[LONG + 64];
} side_t;

static side_t source, sink;

/* The generic type keeps its bytes in reverse order, and counts in fours. Like an MPI type, it
 * packs only whole elements. */
typedef struct {
    side_t *side;
    unsigned char *bytes;
    size_t size;
} state_t;

static void *start_unpack(void *side, void *buffer, size_t count) {
    state_t *state = malloc(sizeof *state);
    *state = (state_t){side, buffer, count * 4};
    state->side->starts++;
    return state;
}

static void *start_pack(void *side, const void *buffer, size_t count) {
    return start_unpack(side, (void *)buffer, count);
}

static size_t packed_size(void *state) {
    return ((state_t *)state)->size;
}

static size_t pack(void *opaque, size_t offset, void *to, size_t room) {
    state_t *state = opaque;
    CHECK(offset <= state->size && offset % 4 == 0);
    size_t length = (room < state->size - offset ? room : state->size - offset) / 4 * 4;
    for (size_t i = 0; i < length; i++)
        ((char *)to)[i] = state->bytes[state->size - 1 - offset - i];
    return length;
}

static ucs_status_t unpack(void *opaque, size_t offset, const void *from, size_t length) {
    state_t *state = opaque;
    CHECK(offset + length <= state->size);
    for (size_t i = 0; i < length; i++)
        state->bytes[state->size - 1 - offset - i] = ((char *)from)[i];
    return state->side->unpack_status;
}

static void finish_state(void *state) {
    ((state_t *)state)->side->finishes++;
    free(state);
}

static ucp_datatype_t make_generic(side_t *side) {
    ucp_generic_dt_ops_t ops = {start_pack, start_unpack, packed_size, pack, unpack, finish_state};
    ucp_datatype_t datatype;
    CHECK_OK(ucp_dt_create_generic(&ops, side, &datatype));
    CHECK_EQ(datatype & UCP_DATATYPE_CLASS_MASK, UCP_DATATYPE_GENERIC);
    /* The library must have taken a copy. */
    explicit_bzero(&ops, sizeof ops);
    return datatype;
}

static void describe(side_t *side, kind_t kind, size_t size, ucp_request_param_t param) {
    side->kind = kind, side->size = size, side->param = param;
    side->starts = side->finishes = 0, side->unpack_status = UCS_OK;
    side->buffer = side->bytes, side->count = size / 4;
    side->param.op_attr_mask |= UCP_OP_ATTR_FIELD_DATATYPE | UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    memset(side->bytes, 0, size + 64);
    if (kind == IOV) {
        /* Uneven pieces with gaps, some of them empty, and cut differently on the two sides. */
        size_t first = size / (side == &source ? 3 : 7), second = size / 2;
        size_t lengths[] = {first, 0, second, size - first - second, 0};
        for (size_t i = 0, offset = 0; i < 5; offset += lengths[i++] + 3)
            side->iov[i] = (ucp_dt_iov_t){side->bytes + offset, lengths[i]};
        side->buffer = side->iov, side->count = 5;
    }
    side->param.datatype = kind == GENERIC ? make_generic(side)
                           : kind == IOV   ? ucp_dt_make_iov()
                                           : ucp_dt_make_contig(4);
}

/* Where the message's byte at `offset` is kept. */
static unsigned char *byte_at(side_t *side, size_t offset) {
    if (side->kind == CONTIGUOUS) return side->bytes + offset;
    if (side->kind == GENERIC) return side->bytes + side->size - 1 - offset;
    const ucp_dt_iov_t *piece = side->iov;
    while (offset >= piece->length) offset -= piece++->length;
    return (unsigned char *)piece->buffer + offset;
}

static void prepare(kind_t from, size_t size, kind_t to, size_t room, bool tagged) {
    snprintf(detail, sizeof detail, "(%zu %s to %zu %s)", size, kind_names[from], room,
             kind_names[to]);
    describe(&source, from, size, on_send(&source.done, 0));
    describe(&sink, to, room, tagged ? on_tag(&sink.done, 0) : on_data(&sink.done, 0));
    for (size_t i = 0; i < size; i++) *byte_at(&source, i) = pattern_at(i, size);
}

static void retire(side_t *side) {
    if (side->kind != GENERIC) return;
    /* An empty transfer need not start at all. */
    if (side->size > 0) CHECK_EQ(side->starts, 1);
    CHECK_EQ(side->finishes, side->starts);
    ucp_dt_destroy(side->param.datatype);
}

static void verify(void) {
    CHECK_EQ(sink.done.calls, 1);
    CHECK_EQ(sink.done.length, source.size);
    for (size_t i = 0; i < source.size; i++) {
        if (*byte_at(&sink, i) != pattern_at(i, source.size)) CHECK_EQ(i, source.size);
        *byte_at(&sink, i) = 0;
    }
    CHECK(is_zero(sink.bytes, sink.size + 64));
    retire(&source);
    retire(&sink);
}

static void for_each_pairing(void (*transfer)(kind_t from, kind_t to, size_t size)) {
    for (kind_t from = 0; from < KINDS; from++)
        for (kind_t to = 0; to < KINDS; to++)
            for (size_t i = 0; i < COUNT(sizes); i++) transfer(from, to, sizes[i]);
}

static void *send_tagged(void) {
    return ucp_tag_send_nbx(to_bob, source.buffer, source.count, 1, &source.param);
}

static void *receive_tagged(void) {
    return ucp_tag_recv_nbx(bob, sink.buffer, sink.count, 1, EXACT, &sink.param);
}

static void expected(kind_t from, kind_t to, size_t size) {
    prepare(from, size, to, size, true);
    void *receive = receive_tagged();
    CHECK_OK(finish(send_tagged()));
    CHECK_OK(finish(receive));
    verify();
}

static void unexpected_with_room_to_spare(kind_t from, kind_t to, size_t size) {
    prepare(from, size, to, size + 1000, true);
    void *send = send_tagged();
    AWAIT(ucp_tag_probe_nb(bob, 1, EXACT, 0, &(ucp_tag_recv_info_t){0}));
    CHECK_OK(finish(receive_tagged()));
    CHECK_OK(finish(send));
    verify();
}

static void truncated(kind_t from, kind_t to, size_t size) {
    if (size == 0) return;
    prepare(from, size, to, size / 2, true);
    void *receive = receive_tagged();
    CHECK_OK(finish(send_tagged()));
    CHECK_EQ(finish(receive), UCS_ERR_MESSAGE_TRUNCATED);
    CHECK_EQ(sink.done.length, size);
    for (size_t i = 0; i < sink.size; i++)
        CHECK(*byte_at(&sink, i) == 0 || *byte_at(&sink, i) == pattern_at(i, size));
    retire(&source);
    retire(&sink);
}

static ucs_status_t keep(void *slot, const void *header, size_t header_length, void *data,
                         size_t length, const ucp_am_recv_param_t *param) {
    CHECK_EQ(length, source.size);
    *(void **)slot = data;
    return UCS_INPROGRESS;
}

static void active(kind_t from, kind_t to, size_t size) {
    if (size == 0) return;
    prepare(from, size, to, size, false);
    /* With this flag, UCX overlooks the datatype of an active message. */
    if (!ours()) source.param.op_attr_mask &= ~UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
    void *data = NULL;
    set_handler(bob, 1, keep, &data, UCP_AM_FLAG_PERSISTENT_DATA);
    void *send = ucp_am_send_nbx(to_bob, 1, "head", 4, source.buffer, source.count, &source.param);
    AWAIT(data);
    CHECK_OK(finish(ucp_am_recv_data_nbx(bob, data, sink.buffer, sink.count, &sink.param)));
    CHECK_OK(finish(send));
    verify();
}

static void streamed(kind_t from, kind_t to, size_t size) {
    if (size == 0) return;
    prepare(from, size, to, size, false);
    sink.param.op_attr_mask |= UCP_OP_ATTR_FIELD_FLAGS;
    sink.param.flags = UCP_STREAM_RECV_FLAG_WAITALL;
    size_t length;
    void *receive = ucp_stream_recv_nbx(to_alice, sink.buffer, sink.count, &length, &sink.param);
    CHECK_OK(finish(ucp_stream_send_nbx(to_bob, source.buffer, source.count, &source.param)));
    CHECK_OK(finish(receive));
    verify();
}

static void tagged_messages_that_are_expected(void) {
    for_each_pairing(expected);
}
static void tagged_messages_that_are_not(void) {
    for_each_pairing(unexpected_with_room_to_spare);
}
static void tagged_messages_that_are_too_long(void) {
    for_each_pairing(truncated);
}
static void active_messages(void) {
    for_each_pairing(active);
}
static void streams(void) {
    for_each_pairing(streamed);
}

static void a_cancelled_receive_is_finished(void) {
    prepare(CONTIGUOUS, 0, GENERIC, SHORT, true);
    void *receive = receive_tagged();
    ucp_request_cancel(bob, receive);
    CHECK_EQ(finish(receive), UCS_ERR_CANCELED);
    /* UCX forgets to. */
    if (ours()) retire(&sink);
}

static void cancelling_a_matched_receive_does_no_harm(void) {
    prepare(GENERIC, LONG, GENERIC, LONG, true);
    void *send = send_tagged();
    AWAIT(ucp_tag_probe_nb(bob, 1, EXACT, 0, &(ucp_tag_recv_info_t){0}));
    void *receive = receive_tagged();
    ucp_request_cancel(bob, receive);
    CHECK_OK(finish(receive));
    CHECK_OK(finish(send));
    verify();
}

static void a_failure_to_unpack_fails_the_receive(void) {
    /* What UCX does once a later fragment has failed is not documented. */
    for (size_t i = 1; i < (ours() ? COUNT(sizes) : 2); i++) {
        prepare(CONTIGUOUS, sizes[i], GENERIC, sizes[i], true);
        sink.unpack_status = UCS_ERR_IO_ERROR;
        void *receive = receive_tagged();
        CHECK_OK(finish(send_tagged()));
        CHECK_EQ(finish(receive), UCS_ERR_IO_ERROR);
        retire(&sink);
    }
}

/* These wait for their match, and the longer ones go by rendezvous although they could be eager. */
static void synchronous_messages_to_a_generic_datatype(void) {
    const size_t lengths[] = {4, SHORT, 40 << 10, 100 << 10, 256 << 10};
    for (size_t i = 0; i < 2 * COUNT(lengths); i++) {
        prepare(GENERIC, lengths[i / 2], GENERIC, lengths[i / 2], true);
        void *send = ucp_tag_send_sync_nbx(to_bob, source.buffer, source.count, 1, &source.param);
        if (i % 2) AWAIT(ucp_tag_probe_nb(bob, 1, EXACT, 0, &(ucp_tag_recv_info_t){0}));
        CHECK_OK(finish(receive_tagged()));
        CHECK_OK(finish(send));
        verify();
    }
}

/* The second datatype is likely to get the handle of the first, but has another context. */
static void a_new_datatype_is_not_taken_for_a_destroyed_one(void) {
    expected(GENERIC, CONTIGUOUS, SHORT);
    prepare(CONTIGUOUS, SHORT, GENERIC, SHORT, true);
    void *receive = receive_tagged();
    CHECK_OK(finish(send_tagged()));
    CHECK_OK(finish(receive));
    CHECK_EQ(source.starts, 0);
    verify();
}

static void the_packed_size_can_be_queried(void) {
    for (kind_t kind = 0; kind < KINDS; kind++) {
        describe(&source, kind, MEDIUM, plain);
        ucp_datatype_attr_t attr = {.field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE |
                                                  UCP_DATATYPE_ATTR_FIELD_BUFFER |
                                                  UCP_DATATYPE_ATTR_FIELD_COUNT,
                                    .buffer = source.buffer,
                                    .count = source.count};
        CHECK_OK(ucp_dt_query(source.param.datatype, &attr));
        CHECK_EQ(attr.packed_size, MEDIUM);
        retire(&source);
    }
    ucp_datatype_attr_t attr = {.field_mask = UCP_DATATYPE_ATTR_FIELD_PACKED_SIZE};
    CHECK_OK(ucp_dt_query(ucp_dt_make_contig(12), &attr));
    CHECK_EQ(attr.packed_size, 12);
}

/* MPICH never destroys a datatype whose bit 31 is set. Open MPI destroys contiguous ones too. */
static void a_datatype_belongs_to_no_context(void) {
    prepare(GENERIC, SHORT, CONTIGUOUS, SHORT, true);
    if (ours()) CHECK((int32_t)source.param.datatype >= 0);
    ucp_dt_destroy(sink.param.datatype);
    close_all();
    open_pair();
    CHECK_OK(finish(send_tagged()));
    CHECK_OK(finish(receive_tagged()));
    verify();
}

int main(void) {
    RUN_PAIR(tagged_messages_that_are_expected);
    RUN_PAIR(tagged_messages_that_are_not);
    RUN_PAIR(tagged_messages_that_are_too_long);
    RUN_PAIR(active_messages);
    RUN_PAIR(streams);
    RUN_PAIR(a_cancelled_receive_is_finished);
    RUN_PAIR(cancelling_a_matched_receive_does_no_harm);
    RUN_PAIR(a_failure_to_unpack_fails_the_receive);
    RUN_PAIR(synchronous_messages_to_a_generic_datatype);
    RUN_PAIR(a_new_datatype_is_not_taken_for_a_destroyed_one);
    RUN(the_packed_size_can_be_queried);
    RUN_PAIR(a_datatype_belongs_to_no_context);
    return failures;
}
