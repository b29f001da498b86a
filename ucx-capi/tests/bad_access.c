/* Damaged addresses and keys, and access that a key does not allow. */
#include "refusals.h"

/* The damage never makes an address into that of some other place. */
static void damaged_addresses_and_keys(void) {
    ucp_address_t *address;
    void *key;
    size_t address_size, key_size;
    CHECK_OK(ucp_worker_get_address(bob, &address, &address_size));
    CHECK_OK(ucp_rkey_pack(context, window.memory, &key, &key_size));
    ucp_ep_params_t params = {UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, (void *)bytes};
    for (int damage = 0; damage < 3; damage++) {
        snprintf(detail, sizeof detail, "(damage %d)", damage);
        memset(bytes, damage ? 0xff : 0, sizeof bytes);
        if (damage == 2) memcpy(bytes, address, address_size), bytes[0] ^= 0x55;
        REFUSED(ucp_ep_create, alice, &params, (void *)&out);
        REFUSED(ucp_worker_address_query, (void *)bytes,
                &(ucp_worker_address_attr_t){UCP_WORKER_ADDRESS_ATTR_FIELD_UID});
        if (damage == 2) memcpy(bytes, key, key_size), bytes[0] ^= 0x55;
        REFUSED(ucp_ep_rkey_unpack, to_bob, bytes, (void *)&out);
    }
    ucp_worker_release_address(bob, address);
    ucp_rkey_buffer_release(key);
}

static void access_that_is_not_allowed(void) {
    static uint64_t heap[3 * 512];
    ucp_request_param_t word = typed(ucp_dt_make_contig(8));
    memset(bytes, 1, sizeof bytes);
    for (int allocated = 0; allocated < 2; allocated++) {
        snprintf(detail, sizeof detail, "(%s memory)", allocated ? "allocated" : "the program's");
        ucp_mem_map_params_t params = {.address = allocated ? NULL : heap + 512};
        window_t page = open_window(params, 4096);
        FAILS(ucp_put_nbx, to_bob, bytes, 8, page.address + 4089, page.key, &plain);
        FAILS(ucp_put_nbx, to_bob, bytes, 8, page.address - 1, page.key, &plain);
        FAILS(ucp_put_nbx, to_bob, bytes, 8, UINT64_MAX - 3, page.key, &plain);
        FAILS(ucp_get_nbx, to_bob, bytes, 4097, page.address, page.key, &plain);
        FAILS(ucp_atomic_op_nbx, to_bob, UCP_ATOMIC_OP_ADD, bytes, 1, page.address + 4096, page.key,
              &word);
        FAILS(ucp_atomic_op_nbx, to_bob, UCP_ATOMIC_OP_ADD, bytes, 1, page.address + 4, page.key,
              &word);
        if (allocated && !over_tcp()) REFUSED(ucp_rkey_ptr, page.key, page.address + 4097, &out);
        CHECK(is_zero(page.bytes, 4096));
        close_window(page);
        params.field_mask = UCP_MEM_MAP_PARAM_FIELD_PROT;
        params.prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_LOCAL_WRITE |
                      UCP_MEM_MAP_PROT_REMOTE_READ;
        page = open_window(params, 4096);
        FAILS(ucp_put_nbx, to_bob, bytes, 8, page.address, page.key, &plain);
        CHECK(is_zero(page.bytes, 4096) && is_zero(heap, sizeof heap));
        close_window(page);
    }
}

int main(void) {
    if (!ours()) return 0;
    RUN_AND_CARRY_ON(damaged_addresses_and_keys);
    RUN_AND_CARRY_ON(access_that_is_not_allowed);
    return failures;
}
