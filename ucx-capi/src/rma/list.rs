//! Puts and gets of a scatter-gather list.

use std::ops::Range;
use std::ptr;

use ucx_facade::transport::Sgl;
use ucx_facade::{Error, Operation, RemoteWindow, Request};

use super::Target;
use crate::abi::*;
use crate::datatype::Buffer;
use crate::endpoint::Endpoint;
use crate::failure::{self, Failure, Reply, Result, Verdict};
use crate::pointers::Memory;
use crate::request::{Epilogue, Kind, Options};

/// Consecutive elements that have the same rkey.
struct Batch {
    window: RemoteWindow,
    ranges: Vec<Range<u64>>,
    list: Sgl,
}

fn read_batches(
    endpoint: &Endpoint,
    (list, count): (Memory, usize),
    options: Options,
) -> Result<Vec<Batch>> {
    let local = list.masked::<ucp_dt_local_sgl_t>().fields(LOCAL_LIST_FIELDS)?;
    let remote =
        required!(options.fields, UCP_OP_ATTR_FIELD_REMOTE, remote)?.fields(REMOTE_LIST_FIELDS)?;
    if required!(options.fields, UCP_OP_ATTR_FIELD_REMOTE_DATATYPE, remote_datatype)?
        != UCP_DATATYPE_SGL
        || required!(options.fields, UCP_OP_ATTR_FIELD_REMOTE_COUNT, remote_count)? != count
    {
        return Err(Failure::invalid("the remote side is not a list of as many elements"));
    }
    let (mut batches, mut last_rkey) = (Vec::<Batch>::new(), ptr::null());
    for index in 0..count {
        let block = required!(local, UCP_DT_LOCAL_SGL_FIELD_LENGTHS, lengths)?.at(index)?;
        let blocks = field!(local, UCP_DT_LOCAL_SGL_FIELD_COUNTS, counts)
            .map_or(Ok(1), |counts| counts.at(index))?;
        let stride = field!(local, UCP_DT_LOCAL_SGL_FIELD_STRIDES, strides)
            .map_or(Ok(0), |strides| strides.at(index))?;
        let len = block.saturating_mul(blocks);
        let stated = field!(remote, UCP_DT_REMOTE_SGL_FIELD_LENGTHS, lengths)
            .map_or(Ok(len), |lengths| lengths.at(index))?;
        if stated != len && stated != block {
            return Err(Failure::invalid("a local and a remote element differ in length"));
        } else if len == 0 {
            continue;
        }
        let address =
            required!(remote, UCP_DT_REMOTE_SGL_FIELD_REMOTE_ADDRS, remote_addrs)?.at(index)?;
        let rkey = required!(remote, UCP_DT_REMOTE_SGL_FIELD_RKEYS, rkeys)?.at(index)?;
        if std::mem::replace(&mut last_rkey, rkey.get()?) != last_rkey {
            let window =
                Target { address, rkey }.reach(endpoint, |window, _| Ok(window.clone()))?;
            let mut list = Sgl::default();
            let memh = field!(local, UCP_DT_LOCAL_SGL_FIELD_MEMHS, memhs)
                .map(|memhs| memhs.at(index))
                .transpose()?;
            memh.and_then(|memh| memh.optional()).map(|mapping| mapping.lend_to(&mut list));
            batches.push(Batch { window, ranges: Vec::new(), list });
        }
        if let Some(Batch { window, ranges, list }) = batches.last_mut() {
            let offset = address.wrapping_sub(window.address());
            if offset.checked_add(len as u64).is_none_or(|end| end > window.len()) {
                return Err(Failure::new(
                    UCS_ERR_INVALID_ADDR,
                    format_args!("element {index} is outside its rkey's memory"),
                ));
            }
            ranges.push(offset..offset + len as u64);
            list.push_strided(
                required!(local, UCP_DT_LOCAL_SGL_FIELD_BUFFERS, buffers)?
                    .at(index)?
                    .piece(block)?,
                blocks,
                stride,
            )?;
        }
    }
    Ok(batches)
}

/// Has `start` put or get each batch. All are checked before the first starts, since an error leaves no request to
/// wait for.
pub(super) fn access<O: Operation<Error: Into<Error>>>(
    endpoint: &Endpoint,
    list: (Memory, usize),
    options: Options,
    start: impl Fn(&RemoteWindow, Vec<Range<u64>>, &Buffer) -> Request<O>,
) -> Result<Reply> {
    let (worker, batches) = (endpoint.worker(), read_batches(endpoint, list, options)?);
    if options.is_forced() {
        return Ok(Reply::failed(UCS_ERR_NO_RESOURCE));
    }
    let start = |Batch { window, ranges, list }| {
        let buffer = Buffer::of_list(list);
        (start(&window, ranges, &buffer), buffer.epilogue)
    };
    let started: Vec<_> = batches.into_iter().map(start).collect();
    let all = match <[_; 1]>::try_from(started) {
        Ok([(request, epilogue)]) => return worker.launch(options, Kind::Plain, epilogue, request),
        Err(all) => all,
    };
    let first_error = Epilogue::new(move |_, end| {
        // They are over unless the flush was refused. Each keeps its list until it is.
        let errors = all.into_iter().filter_map(|(request, _list)| request.wait().err());
        if let Some(error) = errors.reduce(|first, _| first) {
            end.status = failure::report("an element of a list has failed", error.into());
        }
    });
    worker.launch_last(options, Some(first_error), endpoint.engine().flush())
}
