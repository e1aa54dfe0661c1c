//! `fi_msg(3)` and `fi_tagged(3)`: every variant is a case of one send and one receive.

use std::sync::atomic::Ordering;

use muslin_hosted::Selector;

use super::Endpoint;
use super::post::{Manner, REDUNDANT_FLAGS};
use crate::abi::*;
use crate::boundary::{Handle, entries, required};
use crate::error::{Errno, Result, ensure, known_flags};
use crate::info::{RX_FLAGS, TX_FLAGS};
use crate::memory::{Memory, Parts, Spans, lent, lent_parts};
use crate::port::Locked;
use crate::port::Side::{Receive, Transmit};

pub static OPS: MsgOps =
    table!(MsgOps { recv, recvv, recvmsg, send, sendv, sendmsg, inject, senddata, injectdata });
pub static TAGGED_OPS: TaggedOps = table!(TaggedOps {
    recv: trecv,
    recvv: trecvv,
    recvmsg: trecvmsg,
    send: tsend,
    sendv: tsendv,
    sendmsg: tsendmsg,
    inject: tinject,
    senddata: tsenddata,
    injectdata: tinjectdata,
});

/// Which messages a receive wants.
#[derive(Clone, Copy)]
struct Wanted {
    source: u64,
    /// The tag, and the bits of it to ignore.
    tag: Option<(u64, u64)>,
}

impl Endpoint {
    #[inline(always)]
    fn send(&self, memory: impl Parts, to: u64, tag: Option<u64>, manner: Manner) -> Result {
        self.post(
            #[inline(always)]
            |port| {
                let peer = port.state.peer(to)?;
                let (source, options) = manner.source(port.state, &memory)?;
                let answer = port.core.post_send(peer, tag, source, options);
                port.posted(answer)
            },
        )
    }

    #[inline(always)]
    fn selector(&self, port: &Locked<'_>, Wanted { source, tag }: Wanted) -> Result<Selector> {
        let selector =
            tag.map_or(Selector::UNTAGGED, |(tag, ignore)| Selector::tag(tag).ignoring(ignore));
        let is_directed = self.caps & FI_DIRECTED_RECV != 0 && source != FI_ADDR_UNSPEC;
        Ok(if is_directed { selector.from(port.state.peer(source)?) } else { selector })
    }

    #[inline(always)]
    fn receive(&self, memory: impl Parts, wanted: Wanted, manner: Manner) -> Result {
        self.post(
            #[inline(always)]
            |port| {
                let selector = self.selector(port, wanted)?;
                let answer = if manner.has(FI_MULTI_RECV) {
                    let span = required(memory.single())?;
                    let buffer = if manner.is_quiet() {
                        port.state.scatter(&[span], &[], true)
                    } else {
                        Memory::Span(span)
                    };
                    let min_free = self.min_multi_recv.load(Ordering::Relaxed);
                    port.core.receive_multi(selector, buffer, min_free, manner.context as u64)
                } else {
                    let (buffer, options) = manner.buffer(port.state, &memory);
                    port.core.receive(selector, buffer, options)
                };
                port.posted(answer)
            },
        )
    }

    /// The receives that bring their own flags.
    ///
    /// # Safety
    /// As for [`Spans::of_bytes`], unless the flags say that no buffer is used.
    unsafe fn receive_flagged(
        &self,
        (iov, count): (&Array<Iovec>, usize),
        wanted: Wanted,
        flags: u64,
        context: Context,
    ) -> Result {
        const SEARCHES: u64 = FI_PEEK | FI_CLAIM | FI_DISCARD;
        // Programs pass one set of flags to both directions, so a transmit's are let through.
        known_flags(
            flags,
            RX_FLAGS | SEARCHES | TX_FLAGS | FI_MORE | FI_REMOTE_CQ_DATA | REDUNDANT_FLAGS,
        )?;
        let manner = self.manner(Receive, flags & (RX_FLAGS | SEARCHES), context);
        // SAFETY: the caller's promise.
        let memory = || unsafe { Spans::of_bytes(iov, count) };
        match flags & SEARCHES {
            0 => self.receive(memory()?, wanted, manner),
            FI_DISCARD | SEARCHES => Err(Errno::BADFLAGS),
            _ if manner.has(FI_PEEK) => self.peek(wanted, manner),
            FI_CLAIM => self.take_claimed(Some(memory()?), manner),
            _ => self.take_claimed(None, manner),
        }
    }

    fn peek(&self, wanted: Wanted, manner: Manner) -> Result {
        self.post(|port| {
            let selector = self.selector(port, wanted)?;
            if manner.has(FI_CLAIM) {
                // The context is all that the later receive finds the message by.
                ensure(
                    manner.context != 0 && !port.state.claims.contains_key(&manner.context),
                    Errno::INVAL,
                )?;
            }
            let found = port.core.peek(selector);
            if manner.has(FI_CLAIM | FI_DISCARD)
                && let Some(claim) = port.core.claim(selector)
            {
                if manner.has(FI_DISCARD) {
                    port.core.discard(claim)?;
                } else {
                    port.state.claims.insert(manner.context, claim);
                }
            }
            port.drain();
            port.state.report_peek(manner.context, wanted.tag.map(|(tag, _)| tag), found);
            port.note_call();
            Ok(())
        })
    }

    /// Receives a claimed message into `memory`, or with none discards it.
    fn take_claimed(&self, memory: Option<Spans>, manner: Manner) -> Result {
        self.post(|port| {
            let claim = *required(port.state.claims.get(&manner.context))?;
            if let Some(memory) = memory {
                let (buffer, options) = manner.buffer(port.state, &memory);
                let answer = port.core.receive_claimed(claim, buffer, options);
                port.posted(answer)?;
            } else {
                port.core.discard(claim)?;
                if !manner.is_quiet() {
                    port.drain();
                    port.state.report_peek(
                        manner.context,
                        claim.envelope.tag,
                        Some(claim.envelope),
                    );
                }
            }
            port.state.claims.remove(&manner.context);
            Ok(())
        })
    }

    /// `FI_MULTI_RECV` among the default flags is meant for untagged receives.
    #[inline]
    fn usual_tagged(&self, context: Context) -> Manner {
        self.usual(Receive, context).without(FI_MULTI_RECV)
    }
}

type Ep = Handle<Endpoint>;

entries! {
    fn recv(ep: Ep, start: *mut u8, len: usize, _: Unused, source: u64, context: Context) {
        ep.receive(lent!(start, len), Wanted { source, tag: None }, ep.usual(Receive, context))
    }

    fn recvv(ep: Ep, iov: Array<Iovec>, _: Unused, count: usize, source: u64, context: Context) {
        ep.receive(
            lent_parts!(iov, count),
            Wanted { source, tag: None },
            ep.usual(Receive, context),
        )
    }

    fn recvmsg(ep: Ep, msg: Option<&Msg>, flags: u64) {
        let msg = required(msg)?;
        let wanted = Wanted { source: msg.addr, tag: None };
        // SAFETY: the call lends its memory until the operation ends.
        unsafe { ep.receive_flagged((&msg.msg_iov, msg.iov_count), wanted, flags, msg.context) }
    }

    fn send(ep: Ep, start: *mut u8, len: usize, _: Unused, to: u64, context: Context) {
        ep.send(lent!(start, len), to, None, ep.usual(Transmit, context))
    }

    fn sendv(ep: Ep, iov: Array<Iovec>, _: Unused, count: usize, to: u64, context: Context) {
        ep.send(lent_parts!(iov, count), to, None, ep.usual(Transmit, context))
    }

    fn sendmsg(ep: Ep, msg: Option<&Msg>, flags: u64) {
        let msg = required(msg)?;
        let manner = ep.flagged(flags, msg.context, msg.data)?;
        ep.send(lent_parts!(msg.msg_iov, msg.iov_count), msg.addr, None, manner)
    }

    fn inject(ep: Ep, start: *mut u8, len: usize, to: u64) {
        ep.send(lent!(start, len), to, None, Manner::INJECT)
    }

    fn senddata(
        ep: Ep,
        start: *mut u8,
        len: usize,
        _: Unused,
        data: u64,
        to: u64,
        context: Context,
    ) {
        ep.send(lent!(start, len), to, None, ep.usual(Transmit, context).with_data(data))
    }

    fn injectdata(ep: Ep, start: *mut u8, len: usize, data: u64, to: u64) {
        ep.send(lent!(start, len), to, None, Manner::INJECT.with_data(data))
    }

    fn trecv(
        ep: Ep,
        start: *mut u8,
        len: usize,
        _: Unused,
        source: u64,
        tag: u64,
        ignore: u64,
        context: Context,
    ) {
        let wanted = Wanted { source, tag: Some((tag, ignore)) };
        ep.receive(lent!(start, len), wanted, ep.usual_tagged(context))
    }

    fn trecvv(
        ep: Ep,
        iov: Array<Iovec>,
        _: Unused,
        count: usize,
        source: u64,
        tag: u64,
        ignore: u64,
        context: Context,
    ) {
        let wanted = Wanted { source, tag: Some((tag, ignore)) };
        ep.receive(lent_parts!(iov, count), wanted, ep.usual_tagged(context))
    }

    fn trecvmsg(ep: Ep, msg: Option<&TaggedMsg>, flags: u64) {
        let msg = required(msg)?;
        let wanted = Wanted { source: msg.addr, tag: Some((msg.tag, msg.ignore)) };
        // SAFETY: the call lends its memory until the operation ends.
        unsafe { ep.receive_flagged((&msg.msg_iov, msg.iov_count), wanted, flags, msg.context) }
    }

    fn tsend(ep: Ep, start: *mut u8, len: usize, _: Unused, to: u64, tag: u64, context: Context) {
        ep.send(lent!(start, len), to, Some(tag), ep.usual(Transmit, context))
    }

    fn tsendv(
        ep: Ep,
        iov: Array<Iovec>,
        _: Unused,
        count: usize,
        to: u64,
        tag: u64,
        context: Context,
    ) {
        ep.send(lent_parts!(iov, count), to, Some(tag), ep.usual(Transmit, context))
    }

    fn tsendmsg(ep: Ep, msg: Option<&TaggedMsg>, flags: u64) {
        let msg = required(msg)?;
        let manner = ep.flagged(flags, msg.context, msg.data)?;
        ep.send(lent_parts!(msg.msg_iov, msg.iov_count), msg.addr, Some(msg.tag), manner)
    }

    fn tinject(ep: Ep, start: *mut u8, len: usize, to: u64, tag: u64) {
        ep.send(lent!(start, len), to, Some(tag), Manner::INJECT)
    }

    fn tsenddata(
        ep: Ep,
        start: *mut u8,
        len: usize,
        _: Unused,
        data: u64,
        to: u64,
        tag: u64,
        context: Context,
    ) {
        ep.send(lent!(start, len), to, Some(tag), ep.usual(Transmit, context).with_data(data))
    }

    fn tinjectdata(ep: Ep, start: *mut u8, len: usize, data: u64, to: u64, tag: u64) {
        ep.send(lent!(start, len), to, Some(tag), Manner::INJECT.with_data(data))
    }
}
