//! What contexts, workers and endpoints say of themselves.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};

use parking_lot::Mutex;
use ucx_facade::{LaneInfo, Presence, Rights};

use crate::abi::*;
use crate::context::Context;
use crate::endpoint::{Endpoint, Sockets, on_endpoint};
use crate::failure::{Failure, Result, guard};
use crate::pointers::{Handle, Masked, Memory, Stream, Text};
use crate::socket;
use crate::worker::{Worker, on_worker};

/// The name under which clients look for a transport.
pub(crate) fn c_name(transport: &'static str) -> &'static str {
    match transport {
        "rc" => "rc_verbs",
        "ud" => "ud_verbs",
        "dc" => "dc_mlx5",
        other => other,
    }
}

pub(crate) fn devices(presence: &Presence) -> Vec<&str> {
    let devices: Vec<&str> = presence.devices.iter().map(String::as_str).collect();
    if devices.is_empty() { vec!["memory"] } else { devices }
}

/// The transport of each of an endpoint's lanes, with its device or else all that it may use.
fn routes(endpoint: &Endpoint) -> Vec<(&'static str, String)> {
    let present = endpoint.worker().context.transports();
    let route = |lane: LaneInfo| {
        let presence = present.iter().find(|presence| presence.transport == lane.transport)?;
        Some((c_name(lane.transport), lane.device.unwrap_or_else(|| devices(presence).join(","))))
    };
    endpoint.engine().lanes().into_iter().filter_map(route).collect()
}

/// A C string that lives as long as the process. There are as many as transports, devices and statuses.
pub(crate) fn lasting(text: &str) -> &'static CStr {
    static KNOWN: Mutex<BTreeSet<&CStr>> = Mutex::new(BTreeSet::new());
    let (mut known, text) = (KNOWN.lock(), CString::new(text).unwrap_or_default());
    let lasting = known.get(&*text).copied().unwrap_or_else(|| Box::leak(text.into_boxed_c_str()));
    known.insert(lasting);
    lasting
}

fn text_of(name: &Name) -> String {
    CStr::from_bytes_until_nul(name).unwrap_or_default().to_string_lossy().into_owned()
}

/// Each line behind a `#`, as UCX prints them.
fn print(stream: Stream, text: &str) -> Result<()> {
    let lines = format!("\n{text}\n\n");
    lines
        .lines()
        .try_for_each(|line| stream.print(&format!("{}\n", format!("# {line}").trim_end())))
}

/// Open MPI parses the `resource` lines, to decide whether to use the library.
#[unsafe(no_mangle)]
extern "C" fn ucp_context_print_info(context: Handle<Context>, stream: Stream) {
    guard("ucp_context_print_info", || {
        let context = &context.get()?.engine;
        let mut lines = vec!["UCP context of UCX in Rust".to_owned(), String::new()];
        let domains = context.transports().iter().enumerate();
        let resources =
            domains.flat_map(|(md, p)| devices(p).into_iter().map(move |d| (md, p.transport, d)));
        lines.extend(resources.enumerate().map(|(n, (md, transport, device))| {
            format!(
                "     resource {n:<2} :  md {md:<2} dev {n:<2} flags -- {}/{device}",
                c_name(transport)
            )
        }));
        let absent = context.absent_transports().iter();
        lines
            .extend(absent.map(|absent| format!("     no {}: {}", absent.transport, absent.cause)));
        let present = context.transports().iter();
        lines.extend(
            present.filter_map(|p| Some(format!("     {}: {}", p.transport, p.fallback()?))),
        );
        print(stream, &lines.join("\n"))
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_worker_print_info(worker: Handle<Worker>, stream: Stream) {
    on_worker("ucp_worker_print_info", worker, |worker| {
        let (name, len) = (text_of(&worker.name), ucx_facade::raw::address_len(&worker.engine));
        print(
            stream,
            &format!("UCP worker '{name}'\n\naddress: {len} bytes\n{}", worker.engine.dump()),
        )
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_print_info(endpoint: Handle<Endpoint>, stream: Stream) {
    on_endpoint("ucp_ep_print_info", endpoint, |endpoint, _| {
        let (name, explanation) = (text_of(&endpoint.name.get()), endpoint.engine().explain());
        let lanes: Vec<_> =
            routes(endpoint).iter().map(|(name, devices)| format!("{name}/{devices}")).collect();
        let lane = if lanes.is_empty() { "not chosen yet".into() } else { lanes.join(" ") };
        print(stream, &format!("UCP endpoint {name}\n\nlane: {lane}\n{explanation}"))
    })
}

/// A size such as `32768` or `1m`.
fn size(text: &str) -> Option<usize> {
    let text = text.trim().to_ascii_lowercase();
    let (number, unit) = text.split_at(text.trim_end_matches(char::is_alphabetic).len());
    let power =
        ["", "k", "m", "g", "t"].iter().position(|&known| known == unit.trim_end_matches('b'))?;
    number.parse::<usize>().ok()?.checked_mul(1 << (10 * power))
}

#[unsafe(no_mangle)]
extern "C" fn ucp_mem_print_info(specification: Text, context: Handle<Context>, stream: Stream) {
    guard("ucp_mem_print_info", || {
        let (specification, context) = (specification.get()?, context.get()?);
        let (len, memory_type) = specification.split_once(',').unwrap_or((&specification, "host"));
        let len =
            size(len).ok_or_else(|| Failure::invalid("expected a size such as 32768 or 1m"))?;
        if !memory_type.trim().eq_ignore_ascii_case("host") {
            return Err(Failure::unsupported("only host memory is supported"));
        }
        let key_len = context.engine.allocate_window(len, Rights::ReadWrite)?.key().len();
        print(
            stream,
            &format!(
                "UCP memory allocation\n\nallocated {len} bytes of host memory\nrkey size: {key_len}"
            ),
        )
    })
}

/// The address from which this host reaches `remote`. A datagram socket finds the route, and sends nothing.
fn source_for(remote: SocketAddr) -> Result<SocketAddr> {
    let any =
        if remote.is_ipv4() { Ipv4Addr::UNSPECIFIED.into() } else { Ipv6Addr::UNSPECIFIED.into() };
    let socket = UdpSocket::bind(SocketAddr::new(any, 0));
    let local = socket.and_then(|socket| socket.connect(remote).and_then(|()| socket.local_addr()));
    Ok(SocketAddr::new(local.map_err(|_| Failure::os("finding the route"))?.ip(), 0))
}

fn local_address(Sockets { local, remote }: Sockets) -> Result<SocketAddr> {
    match local {
        Some(local) if !local.ip().is_unspecified() => Ok(local),
        _ => Ok(SocketAddr::new(source_for(remote)?.ip(), local.map_or(0, |local| local.port()))),
    }
}

fn list_transports(endpoint: &Endpoint, mut list: ucp_transports_t) -> Result<ucp_transports_t> {
    let mut routes = routes(endpoint);
    routes.truncate(list.num_entries as usize);
    list.num_entries = routes.len() as _;
    for (index, (transport, devices)) in routes.into_iter().enumerate() {
        let (transport_name, device_name) =
            (lasting(transport).as_ptr(), lasting(&devices).as_ptr());
        let entry = ucp_transport_entry_t { transport_name, device_name };
        // SAFETY: the entry is ours until the end of this block.
        let bytes =
            unsafe { Memory::new(&entry) }.bytes(size_of_val(&entry).min(list.entry_size))?;
        list.entries.offset(index * list.entry_size).fill(bytes)?;
    }
    Ok(list)
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_query(endpoint: Handle<Endpoint>, attr: Masked<ucp_ep_attr_t>) -> Status {
    on_endpoint("ucp_ep_query", endpoint, |endpoint, _| {
        let attr = attr.fields(EP_ATTRS)?;
        let no_socket = || {
            Failure::new(UCS_ERR_NOT_CONNECTED, "the endpoint was not made from a socket address")
        };
        let sockets = || endpoint.sockets.as_deref().copied().ok_or_else(no_socket);
        answer!(attr, UCP_EP_ATTR_FIELD_NAME, name = endpoint.name.get());
        answer!(attr, UCP_EP_ATTR_FIELD_USER_DATA, user_data = endpoint.user_data.get());
        answer!(
            attr,
            UCP_EP_ATTR_FIELD_LOCAL_SOCKADDR,
            local_sockaddr = socket::to_c(local_address(sockets()?)?)
        );
        answer!(
            attr,
            UCP_EP_ATTR_FIELD_REMOTE_SOCKADDR,
            remote_sockaddr = socket::to_c(sockets()?.remote)
        );
        if let Some(list) = field!(attr, UCP_EP_ATTR_FIELD_TRANSPORTS, transports) {
            answer!(
                attr,
                UCP_EP_ATTR_FIELD_TRANSPORTS,
                transports = list_transports(endpoint, list)?
            );
        }
        Ok(UCS_OK)
    })
}

#[unsafe(no_mangle)]
extern "C" fn ucp_ep_evaluate_perf(
    endpoint: Handle<Endpoint>,
    params: Masked<ucp_ep_evaluate_perf_param_t>,
    attr: Masked<ucp_ep_evaluate_perf_attr_t>,
) -> Status {
    on_endpoint("ucp_ep_evaluate_perf", endpoint, |endpoint, _| {
        let (params, attr) = (params.fields(PERF_PARAMS)?, attr.fields(PERF_ATTRS)?);
        let len = required!(params, UCP_EP_PERF_PARAM_FIELD_MESSAGE_SIZE, message_size)?;
        let no_transport = || Failure::new(UCS_ERR_NOT_CONNECTED, "the endpoint has no transport");
        let time = endpoint.engine().estimate(len).ok_or_else(no_transport)?;
        answer!(attr, UCP_EP_PERF_ATTR_FIELD_ESTIMATED_TIME, estimated_time = time.as_secs_f64());
        Ok(UCS_OK)
    })
}
