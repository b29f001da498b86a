//! Asking the routing table whether a RoCE v2 port's interface leads to an address.
//!
//! Without a route the kernel would look for the address on the link, and block the worker for a second.

#![forbid(unsafe_code)]

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType};

/// For how long answers are kept. All workers of a host have the same addresses.
const KEPT: Duration = Duration::from_secs(5);
/// Asks for the route itself, so that the kernel does not make one up.
const RTM_F_FIB_MATCH: u32 = 0x2000;

/// The routes from one address of one interface.
#[derive(Debug)]
pub(crate) struct Routes {
    from: IpAddr,
    interface: u32,
    known: Mutex<(Instant, HashMap<IpAddr, bool>)>,
}

impl Routes {
    pub(crate) fn new(from: IpAddr, interface: u32) -> Self {
        Self { from, interface, known: Mutex::new((Instant::now(), HashMap::new())) }
    }

    /// It is true if the kernel does not tell.
    pub(crate) fn lead_to(&self, to: IpAddr) -> bool {
        let (since, known) = &mut *self.known.lock().unwrap_or_else(PoisonError::into_inner);
        if since.elapsed() > KEPT {
            (*since, *known) = (Instant::now(), HashMap::new());
        }
        to == self.from
            || *known.entry(to).or_insert_with(|| {
                !matches!(self.ask(to), Ok(libc::ENETUNREACH | libc::EHOSTUNREACH))
            })
    }

    /// Sends `RTM_GETROUTE`, and returns the error number of the answer, or zero.
    fn ask(&self, to: IpAddr) -> io::Result<i32> {
        let octets = |ip| match ip {
            IpAddr::V4(ip) => ip.octets().to_vec(),
            IpAddr::V6(ip) => ip.octets().to_vec(),
        };
        let (family, bits) = if to.is_ipv4() { (libc::AF_INET, 32) } else { (libc::AF_INET6, 128) };
        let mut body =
            [[family as u8, bits, bits, 0], [0; 4], RTM_F_FIB_MATCH.to_ne_bytes()].concat();
        for (kind, value) in [
            (libc::RTA_DST, octets(to)),
            (libc::RTA_SRC, octets(self.from)),
            (libc::RTA_OIF, self.interface.to_ne_bytes().to_vec()),
        ] {
            body.extend([4 + value.len() as u16, kind].map(u16::to_ne_bytes).concat());
            body.extend(value);
        }
        let kind = [libc::RTM_GETROUTE, libc::NLM_F_REQUEST as u16].map(u16::to_ne_bytes).concat();
        let request = [&(16 + body.len() as u32).to_ne_bytes()[..], &kind, &[0; 8], &body].concat();

        let socket = rustix::net::socket_with(
            AddressFamily::NETLINK,
            SocketType::RAW,
            SocketFlags::CLOEXEC,
            None,
        )?;
        rustix::net::send(&socket, &request, SendFlags::empty())?;
        let mut answer = [0; 20];
        rustix::net::recv(&socket, &mut answer[..], RecvFlags::DONTWAIT)?;
        let [_, _, _, _, a, b, .., e, f, g, h] = answer;
        let is_error = i32::from(u16::from_ne_bytes([a, b])) == libc::NLMSG_ERROR;
        Ok(if is_error { i32::from_ne_bytes([e, f, g, h]).saturating_neg() } else { 0 })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_loopback_interface_leads_to_its_own_network_only() {
        let routes = Routes::new([127, 0, 0, 1].into(), 1);
        assert_eq!(routes.ask([127, 0, 0, 2].into()).unwrap(), 0);
        assert!(!routes.lead_to([192, 0, 2, 1].into()));
    }
}
