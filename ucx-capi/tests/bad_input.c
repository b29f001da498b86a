/* Null handles, missing fields, unknown bits, and what is not supported or not free. */
#include "refusals.h"

#include <arpa/inet.h>

#define UNKNOWN UCS_BIT(30)

static void null_handles_in_setting_up(void) {
    INVALID(ucp_lib_query, NULL);
    INVALID(ucp_config_read, NULL, NULL, NULL);
    INVALID(ucp_config_modify, NULL, "TLS", "tcp");
    INVALID(ucp_init_version, 1, 22, NULL, NULL, (void *)&out);
    INVALID(ucp_context_query, NULL, &(ucp_context_attr_t){0});
    INVALID(ucp_worker_create, NULL, &(ucp_worker_params_t){0}, (void *)&out);
    INVALID(ucp_worker_create, context, &(ucp_worker_params_t){0}, NULL);
    INVALID(ucp_worker_query, NULL, &(ucp_worker_attr_t){0});
    INVALID(ucp_worker_address_query, NULL, &(ucp_worker_address_attr_t){0});
    INVALID(ucp_worker_get_efd, NULL, &(int){0});
    INVALID(ucp_worker_arm, NULL);
    INVALID(ucp_worker_wait, NULL);
    INVALID(ucp_worker_signal, NULL);
    INVALID(ucp_worker_set_am_recv_handler, alice, NULL);
    INVALID(ucp_ep_create, alice, NULL, (void *)&out);
    INVALID(ucp_ep_query, NULL, &(ucp_ep_attr_t){0});
    INVALID(ucp_ep_close_nbx, NULL, &plain);
    INVALID(ucp_listener_query, NULL, &(ucp_listener_attr_t){0});
    INVALID(ucp_listener_reject, NULL, NULL);
    INVALID(ucp_conn_request_query, NULL, &(ucp_conn_request_attr_t){0});
    INVALID(ucp_mem_map, context, NULL, (void *)&out);
    INVALID(ucp_mem_unmap, context, NULL);
    INVALID(ucp_mem_query, NULL, &(ucp_mem_attr_t){0});
    INVALID(ucp_rkey_pack, context, NULL, &out, &(size_t){0});
    INVALID(ucp_ep_rkey_unpack, to_bob, NULL, (void *)&out);
    INVALID(ucp_rkey_ptr, NULL, window.address, &out);
    INVALID(ucp_dt_create_generic, NULL, NULL, &(ucp_datatype_t){0});
}

static void null_handles_in_communication(void) {
    ucp_request_param_t word = typed(ucp_dt_make_contig(8));
    INVALID(ucp_tag_send_nbx, NULL, bytes, 8, 1, &plain);
    INVALID(ucp_tag_send_nbx, to_bob, NULL, 8, 1, &plain);
    INVALID(ucp_tag_send_nbx, to_bob, bytes, 8, 1, NULL);
    INVALID(ucp_tag_send_sync_nbx, NULL, bytes, 8, 1, &plain);
    INVALID(ucp_tag_send_nb, NULL, bytes, 8, ucp_dt_make_contig(1), 1, NULL);
    INVALID(ucp_tag_send_nbr, to_bob, bytes, 8, ucp_dt_make_contig(1), 1, NULL);
    INVALID(ucp_tag_recv_nbx, NULL, bytes, 8, 1, EXACT, &plain);
    INVALID(ucp_tag_recv_nbx, bob, NULL, 8, 1, EXACT, &plain);
    INVALID(ucp_tag_msg_recv_nbx, bob, bytes, 8, NULL, &plain);
    GIVES(0, ucp_tag_probe_nb, NULL, 1, EXACT, 0, &(ucp_tag_recv_info_t){0});
    INVALID(ucp_am_send_nbx, NULL, 1, NULL, 0, bytes, 8, &plain);
    INVALID(ucp_am_send_nbx, to_bob, 1, NULL, 4, bytes, 8, &plain);
    INVALID(ucp_am_recv_data_nbx, bob, NULL, bytes, 8, &plain);
    INVALID(ucp_stream_send_nbx, NULL, bytes, 8, &plain);
    INVALID(ucp_stream_recv_nbx, NULL, bytes, 8, &(size_t){0}, &plain);
    INVALID(ucp_stream_recv_data_nb, NULL, &(size_t){0});
    INVALID(ucp_stream_worker_poll, NULL, (void *)bytes, 1, 0);
    INVALID(ucp_put_nbx, NULL, bytes, 8, window.address, window.key, &plain);
    INVALID(ucp_put_nbx, to_bob, bytes, 8, window.address, NULL, &plain);
    INVALID(ucp_get_nbx, to_bob, NULL, 8, window.address, window.key, &plain);
    INVALID(ucp_put, NULL, bytes, 8, window.address, window.key);
    INVALID(ucp_atomic_op_nbx, to_bob, UCP_ATOMIC_OP_ADD, NULL, 1, window.address, window.key,
            &word);
    INVALID(ucp_atomic_fadd64, to_bob, 1, window.address, window.key, NULL);
    INVALID(ucp_ep_flush_nbx, NULL, &plain);
    INVALID(ucp_worker_flush_nbx, NULL, &plain);
    INVALID(ucp_worker_fence, NULL);
    INVALID(ucp_request_check_status, NULL);
    GIVES(0, ucp_worker_progress, NULL);
}

static void null_handles_with_no_status_to_give(void) {
    RETURNS(ucp_config_release, NULL);
    RETURNS(ucp_config_print, NULL, stdout, "", UCS_CONFIG_PRINT_CONFIG);
    RETURNS(ucp_cleanup, NULL);
    RETURNS(ucp_context_print_info, context, NULL);
    RETURNS(ucp_worker_destroy, NULL);
    RETURNS(ucp_worker_print_info, NULL, stdout);
    RETURNS(ucp_ep_destroy, NULL);
    RETURNS(ucp_ep_print_info, NULL, stdout);
    RETURNS(ucp_listener_destroy, NULL);
    RETURNS(ucp_rkey_destroy, NULL);
    RETURNS(ucp_request_cancel, bob, NULL);
    RETURNS(ucp_request_free, NULL);
    RETURNS(ucp_request_release, NULL);
    RETURNS(ucp_am_data_release, bob, NULL);
    RETURNS(ucp_stream_data_release, to_bob, NULL);
}

static void missing_fields(void) {
    INVALID(ucp_init_version, 1, 22, &(ucp_params_t){0}, NULL, (void *)&out);
    INVALID(ucp_ep_create, alice, &(ucp_ep_params_t){0}, (void *)&out);
    INVALID(ucp_listener_create, bob, &(ucp_listener_params_t){0}, (void *)&out);
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    ucp_listener_params_t no_handler = {UCP_LISTENER_PARAM_FIELD_SOCK_ADDR,
                                        {(void *)&place, sizeof place}};
    INVALID(ucp_listener_create, bob, &no_handler, (void *)&out);
    INVALID(ucp_worker_set_am_recv_handler, bob, &(ucp_am_handler_param_t){0});
    INVALID(ucp_mem_map, context, &(ucp_mem_map_params_t){0}, (void *)&out);
    ucp_mem_map_params_t no_address = {UCP_MEM_MAP_PARAM_FIELD_LENGTH, .length = 8};
    INVALID(ucp_mem_map, context, &no_address, (void *)&out);
    INVALID(ucp_mem_advise, context, window.memory, &(ucp_mem_advise_params_t){0});
    ucp_request_param_t hollow = typed(0);
    CHECK_OK(ucp_dt_create_generic(&(ucp_generic_dt_ops_t){0}, NULL, &hollow.datatype));
    INVALID(ucp_tag_send_nbx, to_bob, bytes, 1, 1, &hollow);
    ucp_dt_destroy(hollow.datatype);
    INVALID(ucp_atomic_op_nbx, to_bob, UCP_ATOMIC_OP_ADD, bytes, 1, window.address, window.key,
            &plain);
    ucp_request_param_t no_reply = typed(ucp_dt_make_contig(8));
    INVALID(ucp_atomic_op_nbx, to_bob, UCP_ATOMIC_OP_CSWAP, bytes, 1, window.address, window.key,
            &no_reply);
}

static void bits_of_a_newer_header_are_ignored(void) {
    ucp_params_t params = {UCP_PARAM_FIELD_FEATURES | UNKNOWN, UCP_FEATURE_TAG};
    CHECK_OK(ucp_init_version(1, 22, &params, NULL, (void *)&out));
    CHECK_OK(ucp_lib_query(&(ucp_lib_attr_t){UNKNOWN}));
    CHECK_OK(ucp_context_query(context, &(ucp_context_attr_t){UNKNOWN}));
    CHECK_OK(ucp_worker_create(context, &(ucp_worker_params_t){UNKNOWN}, (void *)&out));
    CHECK_OK(ucp_worker_query(bob, &(ucp_worker_attr_t){UNKNOWN}));
    CHECK_OK(ucp_ep_query(to_bob, &(ucp_ep_attr_t){UNKNOWN}));
    CHECK_OK(ucp_mem_query(window.memory, &(ucp_mem_attr_t){UNKNOWN}));
    CHECK_OK(ucp_dt_query(ucp_dt_make_contig(1), &(ucp_datatype_attr_t){UNKNOWN}));
    ucp_mem_map_params_t map = {
        UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UNKNOWN, bytes, 8};
    CHECK_OK(ucp_mem_map(context, &map, (void *)&out));
    ucp_ep_params_t endpoint = {UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UNKNOWN};
    CHECK_OK(ucp_worker_get_address(bob, (void *)&endpoint.address, &(size_t){0}));
    CHECK_OK(ucp_ep_create(alice, &endpoint, (void *)&out));
    ucp_request_param_t param = {.op_attr_mask = UNKNOWN};
    CHECK_OK(finish(ucp_tag_send_nbx(to_bob, bytes, 1, 1, &param)));
    CHECK_OK(finish(ucp_tag_recv_nbx(bob, bytes, 1, 1, EXACT, &param)));
    ucp_worker_release_address(bob, (void *)endpoint.address);
}

static void every_operation_gives(ucs_status_t due, ucp_request_param_t param) {
    GIVES(due, ucp_tag_send_nbx, to_bob, bytes, 1, 1, &param);
    GIVES(due, ucp_tag_send_sync_nbx, to_bob, bytes, 1, 1, &param);
    GIVES(due, ucp_tag_recv_nbx, bob, bytes, 1, 1, EXACT, &param);
    GIVES(due, ucp_am_send_nbx, to_bob, 1, NULL, 0, bytes, 1, &param);
    GIVES(due, ucp_stream_send_nbx, to_bob, bytes, 1, &param);
    GIVES(due, ucp_stream_recv_nbx, to_bob, bytes, 1, &(size_t){0}, &param);
    GIVES(due, ucp_put_nbx, to_bob, bytes, 1, window.address, window.key, &param);
    GIVES(due, ucp_get_nbx, to_bob, bytes, 1, window.address, window.key, &param);
    GIVES(due, ucp_atomic_op_nbx, to_bob, UCP_ATOMIC_OP_ADD, bytes, 1, window.address, window.key,
          &param);
}

static void values_out_of_range(void) {
    ucp_worker_params_t worker = in_mode(UCS_THREAD_MODE_LAST);
    INVALID(ucp_worker_create, context, &worker, (void *)&out);
    worker = (ucp_worker_params_t){UCP_WORKER_PARAM_FIELD_AM_ALIGNMENT, .am_alignment = 24};
    INVALID(ucp_worker_create, context, &worker, (void *)&out);
    every_operation_gives(UCS_ERR_INVALID_PARAM, typed(5));
    ucp_request_param_t word = typed(ucp_dt_make_contig(8)), half = typed(ucp_dt_make_contig(2));
    INVALID(ucp_tag_send_nbx, to_bob, bytes, SIZE_MAX / 4, 1, &word);
    INVALID(ucp_am_send_nbx, to_bob, 1, bytes, sizeof bytes, NULL, 0, &plain);
    INVALID(ucp_am_send_nbx, to_bob, 1 << 16, NULL, 0, NULL, 0, &plain);
    INVALID(ucp_atomic_op_nbx, to_bob, UCP_ATOMIC_OP_LAST, bytes, 1, window.address, window.key,
            &word);
    INVALID(ucp_atomic_op_nbx, to_bob, UCP_ATOMIC_OP_ADD, bytes, 2, window.address, window.key,
            &word);
    INVALID(ucp_atomic_op_nbx, to_bob, UCP_ATOMIC_OP_ADD, bytes, 1, window.address, window.key,
            &half);
}

static void what_is_not_supported(void) {
    ucp_request_param_t param = typed(ucp_dt_make_contig(8));
    param.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMORY_TYPE;
    param.memory_type = UCS_MEMORY_TYPE_CUDA;
    every_operation_gives(UCS_ERR_UNSUPPORTED, param);
    ucp_mem_map_params_t map = {UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
                                    UCP_MEM_MAP_PARAM_FIELD_MEMORY_TYPE,
                                bytes, 8, .memory_type = UCS_MEMORY_TYPE_ROCM};
    UNSUPPORTED(ucp_mem_map, context, &map, (void *)&out);
    map = (ucp_mem_map_params_t){UCP_MEM_MAP_PARAM_FIELD_EXPORTED_MEMH_BUFFER,
                                 .exported_memh_buffer = bytes};
    UNSUPPORTED(ucp_mem_map, context, &map, (void *)&out);
    ucp_memh_pack_params_t export = {UCP_MEMH_PACK_PARAM_FIELD_FLAGS, UCP_MEMH_PACK_FLAG_EXPORT};
    UNSUPPORTED(ucp_memh_pack, window.memory, &export, &out, &(size_t){0});
    struct sockaddr_in place = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    int holder = socket(AF_INET, SOCK_STREAM, 0);
    CHECK_EQ(bind(holder, (struct sockaddr *)&place, sizeof place), 0);
    CHECK_EQ(getsockname(holder, (struct sockaddr *)&place, &(socklen_t){sizeof place}), 0);
    ucp_ep_params_t bound = {UCP_EP_PARAM_FIELD_SOCK_ADDR | UCP_EP_PARAM_FIELD_FLAGS |
                                 UCP_EP_PARAM_FIELD_LOCAL_SOCK_ADDR,
                             .flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER,
                             .sockaddr = {(void *)&place, sizeof place},
                             .local_sockaddr = {(void *)&place, sizeof place}};
    GIVES(UCS_ERR_BUSY, ucp_ep_create, alice, &bound, (void *)&out);
}

int main(void) {
    if (!ours()) return 0;
    RUN_AND_CARRY_ON(null_handles_in_setting_up);
    RUN_AND_CARRY_ON(null_handles_in_communication);
    RUN_AND_CARRY_ON(null_handles_with_no_status_to_give);
    RUN_AND_CARRY_ON(missing_fields);
    RUN_AND_CARRY_ON(bits_of_a_newer_header_are_ignored);
    RUN_AND_CARRY_ON(values_out_of_range);
    RUN_AND_CARRY_ON(what_is_not_supported);
    return failures;
}
