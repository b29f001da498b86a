//! Several protocols as one.

/// Declares a struct of protocols, and implements [`Protocol`](crate::Protocol) for it. Each field's type
/// has a constant `ID`. What names a protocol goes to that one, and the rest to all in turn.
#[macro_export]
macro_rules! protocols {
    ($(#[$meta:meta])* $vis:vis struct $name:ident { $($field:ident: $protocol:ty),* $(,)? }) => {
        $(#[$meta])*
        $vis struct $name {
            $($vis $field: $protocol,)*
        }

        const _: () = {
            use $crate::uct_api::{Busy, EndpointId, Error, Flow, Header, Payload};
            use $crate::{Announcement, Awaited, Cancellation, Completion, Confirmation, Core, Drained};
            use $crate::{Handle, Id, Kept, Lane, Op, Order, Protocol, ProtocolId, Started, Step, Task};

            /// Gets what no field does.
            struct Missing;

            impl Protocol for Missing {}

            #[deny(unreachable_patterns)]
            impl Protocol for $name {
                #[inline(always)]
                fn on_message(
                    &mut self,
                    core: &mut Core,
                    ep: EndpointId,
                    header: Header,
                    payload: Payload<'_>,
                ) -> Result<Flow, Error> {
                    match ProtocolId::of(header.kind) {
                        $(<$protocol>::ID => self.$field.on_message(core, ep, header, payload),)*
                        _ => Missing.on_message(core, ep, header, payload),
                    }
                }

                #[inline]
                fn start(&mut self, core: &mut Core, lane: &mut Lane<'_>, op: Op) -> Started {
                    match op.protocol() {
                        $(<$protocol>::ID => self.$field.start(core, lane, op),)*
                        _ => Missing.start(core, lane, op),
                    }
                }

                #[inline]
                fn announce(&mut self, core: &mut Core, lane: &mut Lane<'_>, op: Op, how: Announcement) -> Started {
                    match ProtocolId::RENDEZVOUS {
                        $(<$protocol>::ID => self.$field.announce(core, lane, op, how),)*
                        _ => Missing.announce(core, lane, op, how),
                    }
                }

                fn on_order(&mut self, core: &mut Core, order: Order) {
                    match ProtocolId::RENDEZVOUS {
                        $(<$protocol>::ID => self.$field.on_order(core, order),)*
                        _ => Missing.on_order(core, order),
                    }
                }

                fn run(&mut self, core: &mut Core, lane: &mut Lane<'_>, task: Task) -> Step {
                    match ProtocolId::of(task.kind) {
                        $(<$protocol>::ID => self.$field.run(core, lane, task),)*
                        _ => Step::Finished,
                    }
                }

                fn on_completion(&mut self, core: &mut Core, completion: Completion) {
                    match ProtocolId::of(completion.task().kind) {
                        $(<$protocol>::ID => self.$field.on_completion(core, completion),)*
                        _ => {}
                    }
                }

                fn on_kept(&mut self, core: &mut Core, kept: Kept) {
                    match kept.keeper.protocol {
                        $(<$protocol>::ID => self.$field.on_kept(core, kept),)*
                        _ => {}
                    }
                }

                fn on_converted(&mut self, core: &mut Core, handle: &Handle) {
                    match core.requests.protocol(handle) {
                        $(Some(<$protocol>::ID) => self.$field.on_converted(core, handle),)*
                        _ => {}
                    }
                }

                fn cancel(&mut self, core: &mut Core, handle: &Handle) -> Cancellation {
                    match core.requests.protocol(handle) {
                        $(Some(<$protocol>::ID) => self.$field.cancel(core, handle),)*
                        _ => Cancellation::TooLate,
                    }
                }

                fn set_aside(&mut self, core: &mut Core, lane: &mut Lane<'_>, handle: &Handle, has_stalled: bool) {
                    match core.requests.protocol(handle) {
                        $(Some(<$protocol>::ID) => self.$field.set_aside(core, lane, handle, has_stalled),)*
                        _ => {}
                    }
                }

                fn moved(&self, protocol: ProtocolId, ep: EndpointId) -> u64 {
                    match protocol {
                        $(<$protocol>::ID => self.$field.moved(protocol, ep),)*
                        _ => 0,
                    }
                }

                fn on_room(&mut self, core: &mut Core, ep: EndpointId) {
                    $(self.$field.on_room(core, ep);)*
                }

                fn on_peer_flush(&mut self, core: &mut Core, ep: EndpointId) {
                    $(self.$field.on_peer_flush(core, ep);)*
                }

                fn has_announced(&self, ep: EndpointId) -> bool {
                    $(self.$field.has_announced(ep))||*
                }

                fn confirm(&mut self, lane: &mut Lane<'_>, flush: Id) -> Result<Confirmation, Busy> {
                    $(match self.$field.confirm(lane, flush)? {
                        Confirmation::NotNeeded => {}
                        needed => return Ok(needed),
                    })*
                    Ok(Confirmation::NotNeeded)
                }

                fn is_quiet(&mut self, lane: &mut Lane<'_>) -> Result<bool, Busy> {
                    $(if !self.$field.is_quiet(lane)? {
                        return Ok(false);
                    })*
                    Ok(true)
                }

                fn on_endpoint_end(&mut self, core: &mut Core, drained: &Drained) -> bool {
                    $(self.$field.on_endpoint_end(core, drained))|*
                }

                fn on_worker_close(&mut self, core: &mut Core, error: Error) {
                    $(self.$field.on_worker_close(core, error);)*
                }

                fn trim(&mut self, ep: EndpointId) {
                    $(self.$field.trim(ep);)*
                }

                fn is_awaited(&self) -> bool {
                    $(Protocol::is_awaited(&self.$field))||*
                }

                fn list_awaited(&self, ep: EndpointId, list: &mut Vec<Awaited>) {
                    $(self.$field.list_awaited(ep, list);)*
                }
            }
        };
    };
}
