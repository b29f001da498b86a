/* UCP's older functions. */

#ifndef UCX_RS_UCP_API_UCP_COMPAT_H
#define UCX_RS_UCP_API_UCP_COMPAT_H

#include <ucp/api/ucp_def.h>

BEGIN_C_DECLS

ucs_status_ptr_t ucp_am_send_nb(ucp_ep_h endpoint, uint16_t id, const void *buffer, size_t count,
    ucp_datatype_t datatype, ucp_send_callback_t callback, unsigned flags);
ucs_status_t ucp_atomic_add32(ucp_ep_h endpoint, uint32_t value, uint64_t address, ucp_rkey_h rkey);
ucs_status_t ucp_atomic_add64(ucp_ep_h endpoint, uint64_t value, uint64_t address, ucp_rkey_h rkey);
ucs_status_t ucp_atomic_cswap32(ucp_ep_h endpoint, uint32_t expected, uint32_t value, uint64_t address, ucp_rkey_h rkey,
    uint32_t *result);
ucs_status_t ucp_atomic_cswap64(ucp_ep_h endpoint, uint64_t expected, uint64_t value, uint64_t address, ucp_rkey_h rkey,
    uint64_t *result);
ucs_status_t ucp_atomic_fadd32(ucp_ep_h endpoint, uint32_t value, uint64_t address, ucp_rkey_h rkey, uint32_t *result);
ucs_status_t ucp_atomic_fadd64(ucp_ep_h endpoint, uint64_t value, uint64_t address, ucp_rkey_h rkey, uint64_t *result);
ucs_status_ptr_t ucp_atomic_fetch_nb(ucp_ep_h endpoint, ucp_atomic_fetch_op_t opcode, uint64_t value, void *result,
    size_t size, uint64_t address, ucp_rkey_h rkey, ucp_send_callback_t callback);
ucs_status_t ucp_atomic_post(ucp_ep_h endpoint, ucp_atomic_post_op_t opcode, uint64_t value, size_t size,
    uint64_t address, ucp_rkey_h rkey);
ucs_status_t ucp_atomic_swap32(ucp_ep_h endpoint, uint32_t value, uint64_t address, ucp_rkey_h rkey, uint32_t *result);
ucs_status_t ucp_atomic_swap64(ucp_ep_h endpoint, uint64_t value, uint64_t address, ucp_rkey_h rkey, uint64_t *result);
ucs_status_ptr_t ucp_disconnect_nb(ucp_ep_h endpoint);
ucs_status_ptr_t ucp_ep_close_nb(ucp_ep_h endpoint, unsigned mode);
void ucp_ep_destroy(ucp_ep_h endpoint);
ucs_status_t ucp_ep_flush(ucp_ep_h endpoint);
ucs_status_ptr_t ucp_ep_flush_nb(ucp_ep_h endpoint, unsigned flags, ucp_send_callback_t callback);
ucs_status_ptr_t ucp_ep_modify_nb(ucp_ep_h endpoint, const ucp_ep_params_t *params);
ucs_status_t ucp_get(ucp_ep_h endpoint, void *buffer, size_t len, uint64_t address, ucp_rkey_h rkey);
ucs_status_ptr_t ucp_get_nb(ucp_ep_h endpoint, void *buffer, size_t len, uint64_t address, ucp_rkey_h rkey,
    ucp_send_callback_t callback);
ucs_status_t ucp_get_nbi(ucp_ep_h endpoint, void *buffer, size_t len, uint64_t address, ucp_rkey_h rkey);
ucs_status_t ucp_put(ucp_ep_h endpoint, const void *buffer, size_t len, uint64_t address, ucp_rkey_h rkey);
ucs_status_ptr_t ucp_put_nb(ucp_ep_h endpoint, const void *buffer, size_t len, uint64_t address, ucp_rkey_h rkey,
    ucp_send_callback_t callback);
ucs_status_t ucp_put_nbi(ucp_ep_h endpoint, const void *buffer, size_t len, uint64_t address, ucp_rkey_h rkey);
void *ucp_request_alloc(ucp_worker_h worker);
int ucp_request_is_completed(void *request);
void ucp_request_release(void *request);
ucs_status_t ucp_request_test(void *request, ucp_tag_recv_info_t *info);
void ucp_rkey_buffer_release(void *buffer);
ucs_status_t ucp_rkey_pack(ucp_context_h context, ucp_mem_h mapping, void **buffer, size_t *len);
ucs_status_ptr_t ucp_stream_recv_nb(ucp_ep_h endpoint, void *buffer, size_t count, ucp_datatype_t datatype,
    ucp_stream_recv_callback_t callback, size_t *length, unsigned flags);
ucs_status_ptr_t ucp_stream_send_nb(ucp_ep_h endpoint, const void *buffer, size_t count, ucp_datatype_t datatype,
    ucp_send_callback_t callback, unsigned flags);
ucs_status_ptr_t ucp_tag_msg_recv_nb(ucp_worker_h worker, void *buffer, size_t count, ucp_datatype_t datatype,
    ucp_tag_message_h message, ucp_tag_recv_callback_t callback);
ucs_status_ptr_t ucp_tag_recv_nb(ucp_worker_h worker, void *buffer, size_t count, ucp_datatype_t datatype,
    ucp_tag_t tag, ucp_tag_t mask, ucp_tag_recv_callback_t callback);
ucs_status_t ucp_tag_recv_nbr(ucp_worker_h worker, void *buffer, size_t count, ucp_datatype_t datatype, ucp_tag_t tag,
    ucp_tag_t mask, void *request);
ucs_status_ptr_t ucp_tag_send_nb(ucp_ep_h endpoint, const void *buffer, size_t count, ucp_datatype_t datatype,
    ucp_tag_t tag, ucp_send_callback_t callback);
ucs_status_t ucp_tag_send_nbr(ucp_ep_h endpoint, const void *buffer, size_t count, ucp_datatype_t datatype,
    ucp_tag_t tag, void *request);
ucs_status_ptr_t ucp_tag_send_sync_nb(ucp_ep_h endpoint, const void *buffer, size_t count, ucp_datatype_t datatype,
    ucp_tag_t tag, ucp_send_callback_t callback);
ucs_status_t ucp_worker_flush(ucp_worker_h worker);
ucs_status_ptr_t ucp_worker_flush_nb(ucp_worker_h worker, unsigned flags, ucp_send_callback_t callback);
ucs_status_t ucp_worker_get_address(ucp_worker_h worker, ucp_address_t **address, size_t *len);
ucs_status_t ucp_worker_set_am_handler(ucp_worker_h worker, uint16_t id, ucp_am_callback_t function, void *argument,
    uint32_t flags);

END_C_DECLS

#endif
