//! Taking requests, from one client at a time.

use muslin_core::link::Link;
use muslin_core::{
    Buffer, Completion, Endpoint, Failure, Kind, Options, PeerEvent, PeerId, Pool, Selector,
    Source, Storage,
};

use crate::protocol::{CONTROL_BYTES, DATA_TAG, REPLY_TAG, REQUEST_TAG, Reply, Request};
use crate::run::{self, Run};
use crate::{Plan, Refusal, Supply};

/// The context of the receive for requests, and of replies.
const CONTEXT: u64 = REQUEST_TAG;

/// News from a [`Server`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// This client began a run.
    Started(PeerId, Plan),
    /// This peer's request was turned down.
    Refused(PeerId, Refusal),
    /// The run under way was given up, and the client told.
    Failed(Refusal),
    /// The client has had its runs, and left. The server is free.
    Served,
    /// The client's connection ended before it left. The server is free.
    Lost(Failure),
}

/// The server of `muslin perf`, on an endpoint with buffers of type `B` from the supply `P`.
///
/// After each poll, [`notice`](Self::notice) the peer events, [`offer`](Self::offer) the
/// completions, and [`advance`](Self::advance), in that order. The three tags from
/// [`REQUEST_TAG`] on are its own, and so are the same numbers as contexts. A client stays a
/// stranger, and can reach no window of the application's that is not open to all.
pub struct Server<B, P> {
    supply: P,
    tag: Option<u64>,
    /// Whether the receive for requests is posted. It is not while a request or a reply waits.
    listening: bool,
    /// That receive's buffer meanwhile.
    inbox: Option<B>,
    /// A request to act on, or `None` in place of one that was not understood.
    request: Option<(PeerId, Option<Request>)>,
    reply: Option<(PeerId, Reply)>,
    client: Option<PeerId>,
    run: Option<Run<B>>,
    /// The count that the client is waiting to have confirmed.
    awaited: Option<u64>,
    lost: Option<Failure>,
}

impl<B: Buffer + 'static, P: Supply<B>> Server<B, P> {
    /// A server that shares its endpoint. It listens from the first [`advance`](Self::advance).
    pub const fn new(supply: P) -> Self {
        Self {
            supply,
            tag: Some(DATA_TAG),
            listening: false,
            inbox: None,
            request: None,
            reply: None,
            client: None,
            run: None,
            awaited: None,
            lost: None,
        }
    }

    /// A server with the endpoint to itself, whose runs use untagged messages.
    pub const fn alone(supply: P) -> Self {
        let mut server = Self::new(supply);
        server.tag = None;
        server
    }

    /// Does all that is due after a poll, on an endpoint that nothing else uses.
    #[inline]
    pub fn serve<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
    ) -> Option<Event> {
        while let Some(event) = endpoint.next_peer_event() {
            self.notice(endpoint, event);
        }
        while let Some(completion) = endpoint.next_completion() {
            self.offer(endpoint, completion);
        }
        self.advance(endpoint)
    }

    /// Learns that a connection has ended, which may be the client's.
    pub fn notice<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
        event: PeerEvent,
    ) {
        self.reply.take_if(|(peer, _)| *peer == event.peer);
        self.request.take_if(|(peer, _)| *peer == event.peer);
        if self.client == Some(event.peer) {
            self.lost = Some(event.cause);
            self.dismiss(endpoint);
        }
    }

    /// Takes a completion if it is the server's, and otherwise hands it back.
    #[inline]
    pub fn offer<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
        mut completion: Completion<B>,
    ) -> Option<Completion<B>> {
        match &mut self.run {
            Some(run) if run.owns(&completion) => {
                run.complete(endpoint, &mut self.supply, &mut completion);
            }
            _ if completion.context == CONTEXT => self.take_request(completion),
            // An answer that failed after its run had ended.
            _ if completion.context == run::CONTEXT => {}
            _ => return Some(completion),
        }
        None
    }

    #[cold]
    fn take_request(&mut self, completion: Completion<B>) {
        let (Kind::Receive, Some(buffer)) = (completion.kind, completion.buffer) else { return };
        self.listening = false;
        if let (Some(peer), Ok(()) | Err(Failure::Truncated)) = (completion.peer, completion.result)
        {
            let bytes = buffer.bytes().and_then(|bytes| bytes.get(..completion.len));
            let whole = bytes.filter(|_| completion.overflow == 0);
            self.request = Some((peer, whole.and_then(Request::decode)));
        }
        self.inbox = Some(buffer);
    }

    /// Answers, confirms and acts on requests. Call it until it has no news.
    #[inline]
    pub fn advance<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
    ) -> Option<Event> {
        let mut faulty = false;
        if let Some(run) = self.run.as_mut().filter(|run| !run.is_stopped()) {
            run.answer(endpoint, &mut self.supply);
            faulty = run.fault().is_some();
        }
        let attention = self.awaited.is_some() || self.reply.is_some() || self.lost.is_some();
        if self.listening && !attention && !faulty { None } else { self.converse(endpoint) }
    }

    #[inline(never)]
    fn converse<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
    ) -> Option<Event> {
        let mut event = self.lost.take().map(Event::Lost);
        self.run.take_if(|run| run.is_over());
        if event.is_none() && self.send_reply(endpoint) {
            event = self.judge(endpoint);
        }
        if event.is_none() && self.send_reply(endpoint) {
            event = self.act(endpoint);
        }
        if self.send_reply(endpoint) && self.request.is_none() && !self.listening {
            self.listen(endpoint);
        }
        event
    }

    fn listen<L: Link, S: Storage<Buffer = B>>(&mut self, endpoint: &mut Endpoint<L, S>) {
        let Some(buffer) = self.inbox.take().or_else(|| self.supply.take(CONTROL_BYTES)) else {
            return;
        };
        match endpoint.receive(Selector::tag(REQUEST_TAG), buffer, CONTEXT) {
            Ok(_) => self.listening = true,
            Err(refused) => self.inbox = refused.buffer,
        }
    }

    /// Sends the reply that is waiting, if there is room. Returns whether none waits any more.
    fn send_reply<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
    ) -> bool {
        if let Some((peer, reply)) = self.reply.take_if(|_| endpoint.vacant(Pool::Transmits) > 0) {
            let source = Source::Inject(&reply.encode());
            // With room, it is refused only if the peer has gone.
            let _sent =
                endpoint.post_send(peer, Some(REPLY_TAG), source, Options::new(CONTEXT).quiet());
        }
        self.reply.is_none()
    }

    /// Gives the run up if it has a fault, or confirms the count that the client awaits.
    fn judge<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
    ) -> Option<Event> {
        let (client, run) = self.client.zip(self.run.as_ref().filter(|run| !run.is_stopped()))?;
        let verdict = run.fault().map(Err).or_else(|| run.confirm(endpoint, self.awaited?))?;
        self.awaited = None;
        self.reply = Some((client, verdict.map_or_else(Reply::Refused, Reply::Confirmed)));
        let fault = verdict.err()?;
        self.stop(endpoint);
        Some(Event::Failed(fault))
    }

    /// Acts on the waiting request.
    fn act<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
    ) -> Option<Event> {
        let (peer, request) = self.request.take()?;
        let is_client = self.client == Some(peer);
        let refusal = match request {
            Some(Request::Start(plan)) if is_client || self.client.is_none() => {
                self.stop(endpoint);
                if self.run.as_ref().is_some_and(|run| !run.is_over()) {
                    self.request = Some((peer, request));
                    return None;
                }
                self.run = None;
                match self.start(endpoint, peer, plan) {
                    Ok(()) => return Some(Event::Started(peer, plan)),
                    Err(refusal) => refusal,
                }
            }
            Some(Request::Start(_)) => Refusal::Busy,
            Some(Request::Confirm(count)) if is_client => {
                self.awaited = Some(count);
                return self.judge(endpoint);
            }
            Some(Request::Leave) if is_client => {
                self.dismiss(endpoint);
                self.reply = Some((peer, Reply::Farewell));
                return Some(Event::Served);
            }
            Some(Request::Confirm(_) | Request::Leave) | None => Refusal::NotUnderstood,
        };
        self.reply = Some((peer, Reply::Refused(refusal)));
        Some(Event::Refused(peer, refusal))
    }

    fn start<L: Link, S: Storage<Buffer = B>>(
        &mut self,
        endpoint: &mut Endpoint<L, S>,
        peer: PeerId,
        plan: Plan,
    ) -> Result<(), Refusal> {
        let run = self.run.insert(Run::start(endpoint, &mut self.supply, peer, plan, self.tag)?);
        self.reply = Some((peer, Reply::Ready(run.terms())));
        self.client = Some(peer);
        if endpoint.watch(peer, true).is_err() {
            self.notice(endpoint, PeerEvent { peer, cause: Failure::PeerClosed });
        }
        Ok(())
    }

    fn stop<L: Link, S: Storage<Buffer = B>>(&mut self, endpoint: &mut Endpoint<L, S>) {
        self.awaited = None;
        if let Some(run) = &mut self.run {
            run.stop(endpoint, &mut self.supply);
        }
    }

    fn dismiss<L: Link, S: Storage<Buffer = B>>(&mut self, endpoint: &mut Endpoint<L, S>) {
        self.stop(endpoint);
        if let Some(client) = self.client.take() {
            // A peer that has left the table is not watched.
            let _unwatched = endpoint.watch(client, false);
        }
    }
}
