//! The forms of the values of C UCX's own settings, as far as its `ucp_config_modify` checks them.

use super::names::unknown;
use super::parse::{self, Parsed};

const SIZES: &str = "RNDV_MEMTYPE_DIRECT_SIZE BCOPY_THRESH RNDV_SEND_NBR_THRESH RNDV_THRESH_FALLBACK MIN_RNDV_CHUNK_SIZE \
    MIN_RMA_CHUNK_SIZE RMA_ZCOPY_MAX_SEG_SIZE RKEY_PTR_SEG_SIZE SEG_SIZE TM_THRESH TM_MAX_BB_SIZE TM_FORCE_THRESH \
    RNDV_PIPELINE_SEND_THRESH RNDV_ALIGN_THRESH";
const COUNTS: &str = "RCACHE_MEM_PRIO MAX_EAGER_RAILS MAX_RMA_RAILS MAX_WORKER_ADDRESS_NAME KEEPALIVE_NUM_EPS \
    RECOVERY_RETRIES MAX_PRIORITY_EPS NUM_PPN LISTENER_BACKLOG MAX_HCA_PER_GPU NODE_LOCAL_ID MAX_COMPONENT_MDS \
    RKEY_MPOOL_MAX_MD";
const TIMES: &str = "RCACHE_OVERHEAD DYNAMIC_TL_SWITCH_INTERVAL DYNAMIC_TL_PROGRESS_FACTOR";
const SWITCHES: &str = "RESOLVE_REMOTE_EP_ID PROTO_INDIRECT_ID GVA_ENABLE PRINT_TRANSPORT_TABLES WARN_INVALID_CONFIG \
    RCACHE_PURGE_ON_FORK ADDRESS_DEBUG_INFO USE_MT_MUTEX ADAPTIVE_PROGRESS MEMTYPE_COPY_ENABLE RNDV_PIPELINE_SHM_ENABLE \
    RNDV_PIPELINE_ERROR_HANDLING RMA_PPLN_ENABLE FLUSH_WORKER_EPS UNIFIED_MODE CM_USE_ALL_DEVICES PROTO_ENABLE \
    PROTO_REQUEST_RESET RNDV_PUT_FORCE_FLUSH PROTO_EMULATION_ENABLE REG_NONBLOCK_FALLBACK PREFER_OFFLOAD GVA_MLOCK \
    GVA_PREFETCH WIREUP_VIA_AM_LANE CONNECT_ALL_TO_ALL SINGLE_NET_DEVICE TM_SW_RNDV";

/// `name` has no `UCX_`.
pub(super) fn check(name: &str, value: &str) -> Parsed<()> {
    let is_among = |names: &str| names.split(' ').any(|known| known == name);
    let one_of = |choices: &[&str]| {
        choices.contains(&value).then_some(()).ok_or_else(|| unknown("choice", value, choices))
    };
    match name {
        _ if value.eq_ignore_ascii_case("auto") => Ok(()),
        _ if is_among(SIZES) => parse::size(value).map(drop),
        _ if is_among(COUNTS) => parse::count(value).map(drop),
        _ if is_among(TIMES) => parse::time(value).map(drop),
        _ if is_among(SWITCHES) => parse::switch(value, "try").map(drop),
        "ADDRESS_VERSION" | "SA_DATA_VERSION" => one_of(&["v1", "v2"]),
        "FENCE_MODE" => one_of(&["weak", "strong", "ep_based"]),
        "RNDV_SCHEME" => {
            one_of(&["get_zcopy", "put_zcopy", "get_ppln", "put_ppln", "am", "rkey_ptr"])
        }
        _ => Ok(()),
    }
}
