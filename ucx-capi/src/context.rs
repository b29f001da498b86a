//! The library's version, and contexts.

use std::ffi::{c_char, c_uint};

use crate::abi::*;
use crate::config::Config;
use crate::failure::{Failure, Result, guard};
use crate::pointers::{Handle, Masked, Object, Out, Text, hand_out, name_from};
use crate::request::{self, UserArea};

pub(crate) struct Context {
    pub(crate) engine: ucx_facade::Context,
    pub(crate) area: UserArea,
    pub(crate) idle_polls: u32,
    name: Name,
}

impl Object for Context {
    const NOUN: &str = "context";
}

/// The name that the program gave, or else one from `fallback`.
pub(crate) fn name_or(given: Option<Text>, fallback: impl ToString) -> Name {
    let given = given.and_then(Text::optional).map(|name| name.into_owned());
    name_from(&given.unwrap_or_else(|| fallback.to_string()))
}

/// Fails for the memory of a GPU or another device.
#[inline]
pub(crate) fn check_memory_type(memory_type: Option<c_uint>) -> Result<()> {
    match memory_type {
        None | Some(UCS_MEMORY_TYPE_HOST | UCS_MEMORY_TYPE_UNKNOWN) => Ok(()),
        Some(..UCS_MEMORY_TYPE_UNKNOWN) => Err(Failure::unsupported(
            "the memory type is a GPU's, and only host memory is supported",
        )),
        Some(_) => Err(Failure::invalid("there is no such memory type")),
    }
}

#[unsafe(no_mangle)]
extern "C" fn ucp_get_version(major: Out<c_uint>, minor: Out<c_uint>, release: Out<c_uint>) {
    guard("ucp_get_version", || {
        major.setter()?(UCP_API_MAJOR);
        minor.setter()?(UCP_API_MINOR);
        release.setter()?(0);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_get_version_string() -> *const c_char {
    c"1.22.0".as_ptr()
}

#[unsafe(no_mangle)]
extern "C" fn ucp_lib_query(attr: Masked<ucp_lib_attr_t>) -> Status {
    guard("ucp_lib_query", || {
        let attr = attr.fields(LIB_ATTRS)?;
        answer!(
            attr,
            UCP_LIB_ATTR_FIELD_MAX_THREAD_LEVEL,
            max_thread_level = UCS_THREAD_MODE_MULTI
        );
        Ok(UCS_OK)
    })
}

/// Every feature works whether or not it is asked for.
#[unsafe(no_mangle)]
extern "C" fn ucp_init_version(
    major: c_uint,
    minor: c_uint,
    params: Masked<ucp_params_t>,
    config: Handle<Config>,
    context: Out<Opaque>,
) -> Status {
    guard("ucp_init_version", || {
        crate::config::start_log();
        let (params, set) = (params.fields(PARAMS)?, context.setter()?);
        if major != UCP_API_MAJOR {
            ucs_log::warn!(
                "the program was built for UCP {major}.{minor}, and this library has 1.22"
            );
        }
        if let newer @ 1.. = required!(params, UCP_PARAM_FIELD_FEATURES, features)? & !FEATURES {
            ucs_log::info!("the features {newer:#x} are newer than UCP 1.22, and have no effect");
        }
        let area = UserArea::new(
            field!(params, UCP_PARAM_FIELD_REQUEST_SIZE, request_size).unwrap_or(0),
            field!(params, UCP_PARAM_FIELD_REQUEST_INIT, request_init).flatten(),
            field!(params, UCP_PARAM_FIELD_REQUEST_CLEANUP, request_cleanup).flatten(),
        )?;
        let settings = crate::config::settings(config)?;
        let idle_polls = crate::config::idle_polls(&settings);
        let mut builder = ucx_facade::Context::builder().settings(settings).request_area(area.size);
        if let Some(count) = field!(params, UCP_PARAM_FIELD_ESTIMATED_NUM_EPS, estimated_num_eps) {
            builder = builder.estimated_endpoints(count);
        }
        if crate::ucm::host_reports_unmaps() {
            // SAFETY: the program has promised that, with `ucm_set_external_event`.
            builder = unsafe { builder.host_reports_unmaps() };
        }
        let name = name_or(field!(params, UCP_PARAM_FIELD_NAME, name), std::process::id());
        set(hand_out(Context { engine: builder.build()?, area, idle_polls, name }));
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_cleanup(context: Handle<Context>) {
    // SAFETY: this is the call that destroys it. Workers have their own copies of what they need.
    guard("ucp_cleanup", || unsafe { context.take() }.map(drop))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_context_query(
    context: Handle<Context>,
    attr: Masked<ucp_context_attr_t>,
) -> Status {
    guard("ucp_context_query", || {
        let (context, attr) = (context.get()?, attr.fields(CONTEXT_ATTRS)?);
        answer!(attr, UCP_ATTR_FIELD_REQUEST_SIZE, request_size = request::HEADER_SIZE);
        answer!(attr, UCP_ATTR_FIELD_THREAD_MODE, thread_mode = UCS_THREAD_MODE_MULTI);
        answer!(attr, UCP_ATTR_FIELD_MEMORY_TYPES, memory_types = 1 << UCS_MEMORY_TYPE_HOST);
        answer!(attr, UCP_ATTR_FIELD_NAME, name = context.name);
        answer!(attr, UCP_ATTR_FIELD_DEVICE_COUNTER_SIZE, device_counter_size = size_of::<u64>());
        Ok(UCS_OK)
    })
}
