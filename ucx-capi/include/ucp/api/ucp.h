/* The functions of UCP 1.22, as UCX in Rust has them. This is an independent implementation, not the OpenUCX
 * project's. UCX's manual says what each does, and docs/libucp.md what is different. */

#ifndef UCX_RS_UCP_API_UCP_H
#define UCX_RS_UCP_API_UCP_H

#include <stdio.h>
#include <ucp/api/ucp_compat.h>
#include <ucp/api/ucp_def.h>
#include <ucp/api/ucp_version.h>

BEGIN_C_DECLS

/* Active messages: sending them, setting handlers, and taking their data. */

ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h endpoint, unsigned id, const void *header, size_t header_len,
    const void *buffer, size_t count, const ucp_request_param_t *params);
ucs_status_t ucp_worker_set_am_recv_handler(ucp_worker_h worker, const ucp_am_handler_param_t *params);
ucs_status_ptr_t ucp_am_recv_data_nbx(ucp_worker_h worker, void *descriptor, void *buffer, size_t count,
    const ucp_request_param_t *params);
void ucp_am_data_release(ucp_worker_h worker, void *descriptor);

/* Atomics on a peer's memory. */

ucs_status_ptr_t ucp_atomic_op_nbx(ucp_ep_h endpoint, ucp_atomic_op_t opcode, const void *operand, size_t count,
    uint64_t address, ucp_rkey_h rkey, const ucp_request_param_t *params);

/* ucp_config_t: settings between the environment and a context. */

ucs_status_t ucp_config_read(const char *prefix, const char *file, ucp_config_t **config);
void ucp_config_release(ucp_config_t *config);
ucs_status_t ucp_config_modify(ucp_config_t *config, const char *name, const char *value);
void ucp_config_print(const ucp_config_t *config, FILE *stream, const char *title, ucs_config_print_flags_t flags);

/* The library's version, and contexts. */

void ucp_get_version(unsigned *major, unsigned *minor, unsigned *release);
const char *ucp_get_version_string(void);
ucs_status_t ucp_lib_query(ucp_lib_attr_t *attr);
ucs_status_t ucp_init_version(unsigned major, unsigned minor, const ucp_params_t *params, const ucp_config_t *config,
    ucp_context_h *context);
void ucp_cleanup(ucp_context_h context);
ucs_status_t ucp_context_query(ucp_context_h context, ucp_context_attr_t *attr);

/* Datatypes: what a buffer and a count stand for. */

ucs_status_t ucp_dt_query(ucp_datatype_t datatype, ucp_datatype_attr_t *attr);

/* Generic datatypes: the program's own pack and unpack functions. */

ucs_status_t ucp_dt_create_generic(const ucp_generic_dt_ops_t *operations, void *context, ucp_datatype_t *datatype);
void ucp_dt_destroy(ucp_datatype_t datatype);

/* Endpoints: making, watching, asking and closing them. */

ucs_status_t ucp_ep_create(ucp_worker_h worker, const ucp_ep_params_t *params, ucp_ep_h *endpoint);
ucs_status_ptr_t ucp_ep_close_nbx(ucp_ep_h endpoint, const ucp_request_param_t *params);
ucs_status_ptr_t ucp_ep_flush_nbx(ucp_ep_h endpoint, const ucp_request_param_t *params);

/* What contexts, workers and endpoints say of themselves. */

void ucp_context_print_info(ucp_context_h context, FILE *stream);
void ucp_worker_print_info(ucp_worker_h worker, FILE *stream);
void ucp_ep_print_info(ucp_ep_h endpoint, FILE *stream);
void ucp_mem_print_info(const char *specification, ucp_context_h context, FILE *stream);
ucs_status_t ucp_ep_query(ucp_ep_h endpoint, ucp_ep_attr_t *attr);
ucs_status_t ucp_ep_evaluate_perf(ucp_ep_h endpoint, const ucp_ep_evaluate_perf_param_t *params,
    ucp_ep_evaluate_perf_attr_t *attr);

/* Listeners, and the clients that wait at them. */

ucs_status_t ucp_listener_create(ucp_worker_h worker, const ucp_listener_params_t *params, ucp_listener_h *listener);
void ucp_listener_destroy(ucp_listener_h listener);
ucs_status_t ucp_listener_query(ucp_listener_h listener, ucp_listener_attr_t *attr);
ucs_status_t ucp_listener_reject(ucp_listener_h listener, ucp_conn_request_h call);
ucs_status_t ucp_conn_request_query(ucp_conn_request_h call, ucp_conn_request_attr_t *attr);

/* Mapped memory, and keys to that of peers. */

ucs_status_t ucp_mem_map(ucp_context_h context, const ucp_mem_map_params_t *params, ucp_mem_h *mapping);
ucs_status_t ucp_mem_unmap(ucp_context_h context, ucp_mem_h mapping);
ucs_status_t ucp_mem_query(ucp_mem_h mapping, ucp_mem_attr_t *attr);
ucs_status_t ucp_mem_advise(ucp_context_h context, ucp_mem_h mapping, ucp_mem_advise_params_t *params);
ucs_status_t ucp_memh_pack(ucp_mem_h mapping, const ucp_memh_pack_params_t *params, void **buffer, size_t *len);
void ucp_memh_buffer_release(void *buffer, const ucp_memh_buffer_release_params_t *params);
ucs_status_t ucp_ep_rkey_unpack(ucp_ep_h endpoint, const void *packed, ucp_rkey_h *rkey);
void ucp_rkey_destroy(ucp_rkey_h rkey);
ucs_status_t ucp_rkey_ptr(ucp_rkey_h rkey, uint64_t address, void **pointer);
ucs_status_t ucp_rkey_compare(ucp_worker_h worker, ucp_rkey_h first, ucp_rkey_h second,
    const ucp_rkey_compare_params_t *params, int *result);

/* What a program can do with a request. */

void ucp_request_free(void *request);
ucs_status_t ucp_request_check_status(void *request);
ucs_status_t ucp_tag_recv_request_test(void *request, ucp_tag_recv_info_t *info);
ucs_status_t ucp_stream_recv_request_test(void *request, size_t *length);
ucs_status_t ucp_request_query(void *request, ucp_request_attr_t *attr);
void ucp_request_cancel(ucp_worker_h worker, void *request);

/* Put and get, and what orders accesses. */

ucs_status_ptr_t ucp_put_nbx(ucp_ep_h endpoint, const void *buffer, size_t count, uint64_t address, ucp_rkey_h rkey,
    const ucp_request_param_t *params);
ucs_status_ptr_t ucp_get_nbx(ucp_ep_h endpoint, void *buffer, size_t count, uint64_t address, ucp_rkey_h rkey,
    const ucp_request_param_t *params);
ucs_status_t ucp_worker_fence(ucp_worker_h worker);
ucs_status_ptr_t ucp_worker_flush_nbx(ucp_worker_h worker, const ucp_request_param_t *params);

/* Streams. */

ucs_status_ptr_t ucp_stream_send_nbx(ucp_ep_h endpoint, const void *buffer, size_t count,
    const ucp_request_param_t *params);
ucs_status_ptr_t ucp_stream_recv_nbx(ucp_ep_h endpoint, void *buffer, size_t count, size_t *length,
    const ucp_request_param_t *params);
ucs_status_ptr_t ucp_stream_recv_data_nb(ucp_ep_h endpoint, size_t *length);
void ucp_stream_data_release(ucp_ep_h ep, void *data);
ssize_t ucp_stream_worker_poll(ucp_worker_h worker, ucp_stream_poll_ep_t *entries, size_t most, unsigned flags);

/* Tagged messages. */

ucs_status_ptr_t ucp_tag_send_nbx(ucp_ep_h endpoint, const void *buffer, size_t count, ucp_tag_t tag,
    const ucp_request_param_t *params);
ucs_status_ptr_t ucp_tag_send_sync_nbx(ucp_ep_h endpoint, const void *buffer, size_t count, ucp_tag_t tag,
    const ucp_request_param_t *params);
ucs_status_ptr_t ucp_tag_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_t tag, ucp_tag_t mask,
    const ucp_request_param_t *params);
ucp_tag_message_h ucp_tag_probe_nb(ucp_worker_h worker, ucp_tag_t tag, ucp_tag_t mask, int remove,
    ucp_tag_recv_info_t *info);
ucs_status_ptr_t ucp_tag_msg_recv_nbx(ucp_worker_h worker, void *buffer, size_t count, ucp_tag_message_h message,
    const ucp_request_param_t *params);

/* Workers: their life and progress. */

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params, ucp_worker_h *worker);
void ucp_worker_destroy(ucp_worker_h worker);
ucs_status_t ucp_worker_query(ucp_worker_h worker, ucp_worker_attr_t *attr);
void ucp_worker_release_address(ucp_worker_h worker, ucp_address_t *address);
ucs_status_t ucp_worker_address_query(ucp_address_t *address, ucp_worker_address_attr_t *attr);
unsigned ucp_worker_progress(ucp_worker_h worker);

/* Sleeping on a worker, and waking it. */

ucs_status_t ucp_worker_get_efd(ucp_worker_h worker, int *fd);
ucs_status_t ucp_worker_arm(ucp_worker_h worker);
ucs_status_t ucp_worker_wait(ucp_worker_h worker);
void ucp_worker_wait_mem(ucp_worker_h worker, void *address);
ucs_status_t ucp_worker_signal(ucp_worker_h worker);

static inline ucs_status_t ucp_init(const ucp_params_t *params, const ucp_config_t *config, ucp_context_h *context) {
    return ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, params, config, context);
}

END_C_DECLS

#endif
