/* Mapping memory, the keys to it, and the host's reports that it has gone. */
#include "harness.h"

#include <sys/mman.h>
#include <ucm/api/ucm.h>

/* Weak, so that the program links without libucm, which libucp brings along at run time. */
#pragma weak ucm_set_external_event
#pragma weak ucm_test_events
#pragma weak ucm_test_external_events
#pragma weak ucm_vm_munmap

enum { SIZE = 1 << 20 };
static char sent[LONG], received[LONG];

static void check_access(window_t window, size_t offset, size_t length) {
    fill(sent, length, offset);
    CHECK_OK(
        finish(ucp_put_nbx(to_bob, sent, length, window.address + offset, window.key, &plain)));
    CHECK_OK(finish(ucp_ep_flush_nbx(to_bob, &plain)));
    CHECK(holds(window.bytes + offset, length, offset));
}

static char *map_pages(void *address, size_t length) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    char *pages = mmap(address, length, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

static void the_programs_memory_is_mapped_as_it_is(void) {
    char *bytes = malloc(SIZE);
    fill(bytes, SIZE, 1);
    window_t window = open_window((ucp_mem_map_params_t){.address = bytes + 13}, 5000);
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS | UCP_MEM_ATTR_FIELD_LENGTH |
                                         UCP_MEM_ATTR_FIELD_MEM_TYPE,
                           .mem_type = UCS_MEMORY_TYPE_UNKNOWN};
    CHECK_OK(ucp_mem_query(window.memory, &attr));
    CHECK(attr.address == bytes + 13 && attr.length == 5000);
    CHECK(attr.mem_type == UCS_MEMORY_TYPE_HOST && holds(bytes, SIZE, 1));
    check_access(window, 0, 5000);
    close_window(window);
    CHECK(holds(bytes, 13, 1) && holds(bytes + 13, 5000, 0));
    free(bytes);
}

/* The kernel's line about the mapping that holds `address`, or nothing. */
static void describe_mapping(uint64_t address, char line[static 512]) {
    FILE *maps = fopen("/proc/self/maps", "r");
    unsigned long start, end;
    bool found = false;
    while (!found && fgets(line, 512, maps))
        found = sscanf(line, "%lx-%lx", &start, &end) == 2 && start <= address && address < end;
    if (!found) line[0] = 0;
    fclose(maps);
}

static void allocated_memory_goes_when_it_is_unmapped(void) {
    window_t window = open_window((ucp_mem_map_params_t){.flags = UCP_MEM_MAP_NONBLOCK}, SIZE + 1);
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_LENGTH};
    CHECK_OK(ucp_mem_query(window.memory, &attr));
    CHECK(attr.length > SIZE);
    fill(window.bytes, attr.length, 1);
    ucp_mem_advise_params_t advice = {.field_mask = UCP_MEM_ADVISE_PARAM_FIELD_ADDRESS |
                                                    UCP_MEM_ADVISE_PARAM_FIELD_LENGTH |
                                                    UCP_MEM_ADVISE_PARAM_FIELD_ADVICE,
                                      .address = window.bytes + 5,
                                      .length = SIZE / 2,
                                      .advice = UCP_MADV_WILLNEED};
    CHECK_OK(ucp_mem_advise(context, window.memory, &advice));
    CHECK(holds(window.bytes, attr.length, 1));
    advice.length = attr.length;
    CHECK_EQ(ucp_mem_advise(context, window.memory, &advice), UCS_ERR_INVALID_PARAM);
    check_access(window, SIZE, 1);
    char before[512], after[512];
    describe_mapping(window.address, before);
    close_window(window);
    close_all();
    describe_mapping(window.address, after);
    CHECK(strcmp(before, after) != 0);
}

/* OpenSHMEM's heap has the same address in every process. */
static void memory_is_allocated_at_a_fixed_address(void) {
    char *place = map_pages(NULL, 8 * SIZE) + 4 * SIZE;
    munmap(place - 4 * SIZE, 8 * SIZE);
    ucp_mem_map_params_t params = {.address = place - 2 * SIZE,
                                   .flags = UCP_MEM_MAP_ALLOCATE | UCP_MEM_MAP_FIXED};
    window_t window = open_window(params, SIZE);
    ucp_mem_attr_t attr = {.field_mask = UCP_MEM_ATTR_FIELD_ADDRESS};
    CHECK_OK(ucp_mem_query(window.memory, &attr));
    CHECK(attr.address == params.address);
    check_access(window, SIZE - LONG, LONG);
    close_window(window);
}

/* MPI allows a window of no bytes. */
static void an_empty_mapping_has_a_key(void) {
    char byte;
    window_t window = open_window((ucp_mem_map_params_t){.address = &byte}, 0);
    CHECK_OK(finish(ucp_put_nbx(to_bob, sent, 0, window.address, window.key, &plain)));
    close_window(window);
    close_window(open_window((ucp_mem_map_params_t){0}, 0));
}

static void overlapping_mappings_are_independent(void) {
    char *bytes = map_pages(NULL, SIZE);
    window_t whole = open_window((ucp_mem_map_params_t){.address = bytes}, SIZE);
    window_t part = open_window((ucp_mem_map_params_t){.address = bytes + 100}, 100);
    check_access(whole, 50, 100);
    close_window(whole);
    check_access(part, 1, 99);
    close_window(part);
}

static void read_only_memory_can_be_read(void) {
    char *bytes = map_pages(NULL, SIZE);
    fill(bytes, SIZE, 3);
    CHECK_EQ(mprotect(bytes, SIZE, PROT_READ), 0);
    ucp_mem_map_params_t params = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_PROT | UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
        .address = bytes,
        .prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ,
        .memory_type = UCS_MEMORY_TYPE_HOST};
    window_t window = open_window(params, SIZE);
    CHECK_OK(finish(ucp_get_nbx(to_bob, received, LONG, window.address, window.key, &plain)));
    CHECK(holds(received, LONG, 3));
    close_window(window);
}

static void a_key_to_shared_memory_gives_a_pointer(void) {
    window_t window = open_window((ucp_mem_map_params_t){0}, SIZE);
    void *pointer;
    ucs_status_t status = ucp_rkey_ptr(window.key, window.address + 4100, &pointer);
    if (over_tcp()) {
        CHECK_EQ(status, UCS_ERR_UNREACHABLE);
    } else {
        CHECK_OK(status);
        fill(pointer, SHORT, 4);
        CHECK(holds(window.bytes + 4100, SHORT, 4));
    }
    close_window(window);
}

static int compare(ucp_rkey_h first, ucp_rkey_h second) {
    int order = 77;
    CHECK_OK(ucp_rkey_compare(alice, first, second, &(ucp_rkey_compare_params_t){0}, &order));
    return (order > 0) - (order < 0);
}

static void keys_have_an_order(void) {
    window_t first = open_window((ucp_mem_map_params_t){0}, SIZE);
    window_t second = open_window((ucp_mem_map_params_t){0}, SIZE);
    void *packed;
    size_t size;
    CHECK_OK(ucp_rkey_pack(context, first.memory, &packed, &size));
    char *copy = memcpy((char *)malloc(size + 1) + 1, packed, size);
    ucp_rkey_buffer_release(packed);
    window_t again = first;
    CHECK_OK(ucp_ep_rkey_unpack(to_bob, copy, &again.key));
    free(copy - 1);
    check_access(again, 8, SHORT);
    CHECK_EQ(compare(first.key, first.key), 0);
    CHECK_EQ(compare(first.key, second.key), -compare(second.key, first.key));
    /* UCX's keys say nothing on TCP, and on shared memory say where each was mapped. */
    if (ours()) CHECK(compare(first.key, again.key) == 0 && compare(first.key, second.key) != 0);
    ucp_rkey_destroy(again.key);
    close_window(first);
    close_window(second);
}

static void the_newer_call_packs_a_key_too(void) {
    window_t window = open_window((ucp_mem_map_params_t){0}, SIZE);
    ucp_rkey_destroy(window.key);
    void *packed;
    size_t size = 0;
    CHECK_OK(ucp_memh_pack(window.memory, &(ucp_memh_pack_params_t){0}, &packed, &size));
    memcpy(received, packed, size);
    ucp_memh_buffer_release(packed, &(ucp_memh_buffer_release_params_t){0});
    CHECK_OK(ucp_ep_rkey_unpack(to_bob, received, &window.key));
    check_access(window, 8, SHORT);
    close_window(window);
}

static void messages_may_name_their_mapping(void) {
    window_t from = open_window((ucp_mem_map_params_t){0}, SIZE);
    window_t to = open_window((ucp_mem_map_params_t){.address = received}, LONG);
    fill(from.bytes + 7, LONG, 5);
    ucp_request_param_t param = {.op_attr_mask = UCP_OP_ATTR_FIELD_MEMH, .memh = from.memory};
    void *send = ucp_tag_send_nbx(to_bob, from.bytes + 7, LONG, 1, &param);
    param.memh = to.memory;
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, LONG, 1, EXACT, &param)));
    CHECK_OK(finish(send));
    CHECK(holds(received, LONG, 5));
    close_window(from);
    close_window(to);
}

static void a_trial_mapping_is_described(void) {
    FILE *stream = printer();
    ucp_mem_print_info("32768", context, stream);
    CHECK(strstr(printed(stream), "32"));
}

/* Open MPI watches the address space itself, and tells the library. */
static void the_host_may_report_unmapped_memory(void) {
    CHECK(ucm_set_external_event && ucm_test_events && ucm_test_external_events && ucm_vm_munmap);
    if (!ours()) CHECK_OK(ucm_test_events(UCM_EVENT_VM_UNMAPPED));
    ucm_set_external_event(UCM_EVENT_VM_UNMAPPED);
    /* UCX tries an unmapping, and expects the host to report it. */
    if (ours()) CHECK_OK(ucm_test_external_events(UCM_EVENT_VM_UNMAPPED));
    CHECK_OK(ucm_test_events(UCM_EVENT_VM_UNMAPPED));
    open_pair();
    char *pages = NULL;
    for (int round = 0; round < 3; round++) {
        pages = map_pages(pages, SIZE);
        fill(pages, LONG, round);
        void *send = ucp_tag_send_nbx(to_bob, pages, LONG, 1, &plain);
        CHECK_OK(finish(ucp_tag_recv_nbx(bob, received, LONG, 1, EXACT, &plain)));
        CHECK_OK(finish(send));
        CHECK(holds(received, LONG, round));
        ucm_vm_munmap(pages, SIZE);
    }
}

int main(void) {
    RUN_PAIR(the_programs_memory_is_mapped_as_it_is);
    RUN_PAIR(allocated_memory_goes_when_it_is_unmapped);
    RUN_PAIR(memory_is_allocated_at_a_fixed_address);
    RUN_PAIR(an_empty_mapping_has_a_key);
    RUN_PAIR(overlapping_mappings_are_independent);
    RUN_PAIR(read_only_memory_can_be_read);
    RUN_PAIR(a_key_to_shared_memory_gives_a_pointer);
    RUN_PAIR(keys_have_an_order);
    /* UCX aborts. */
    if (ours()) RUN_PAIR(the_newer_call_packs_a_key_too);
    RUN_PAIR(messages_may_name_their_mapping);
    RUN_PAIR(a_trial_mapping_is_described);
    RUN(the_host_may_report_unmapped_memory);
    return failures;
}
