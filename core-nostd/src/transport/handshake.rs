//! Making a connection: `HELLO`, `CHALLENGE`, `HELLO` with the cookie, `WELCOME`.
//!
//! Nothing is kept for a `HELLO` until it returns the cookie. Both ends may start at once.

use zerocopy::IntoBytes;
use zerocopy::little_endian::U32;

use super::congestion::Congestion;
use super::connection::State;
use super::directory::Applicant;
use super::{Records, Transport};
use crate::fault::Checked;
use crate::link::{MIN_DATAGRAM, Path};
use crate::storage::{Indexed, PeerIndex, Storage};
use crate::wire::datagram::{FIRST_NUMBER, FIRST_POSITION, Greeting, Proof, kind, stream_tag};
use crate::wire::{Serial, VERSION};
use crate::{Failure, Services};

/// A cookie is good for the period in which it was made and for the next. One is about 4 seconds.
const COOKIE_PERIOD_SHIFT: u32 = 32;

impl<S: Storage, R: Records> Transport<S, R> {
    /// Starts a connection to an idle peer.
    pub(super) fn connect(&mut self, peer: PeerIndex) -> Checked {
        let tag = self.fresh_tag();
        let connection = self.connections.at_mut(peer)?;
        connection.local_tag = tag;
        connection.state = State::Connecting;
        connection.session.probe_owed = true;
        self.live += 1;
        self.keyring.begin(peer, &mut self.secret)
    }

    /// A `HELLO` or `WELCOME`.
    pub(super) fn introduction(&self, kind: u8, tag: u32) -> Greeting {
        let keyed = if self.keyring.is_keyed() { Services::KEYED } else { Services::empty() };
        Greeting {
            services: (Services::LOCAL | keyed).bits(),
            tag: tag.into(),
            instance: self.instance.into(),
            max_datagram: (self.max_datagram as u16).into(),
            capacity_kib: self.capacity_kib.into(),
            ..Greeting::new(kind)
        }
    }

    /// Says that we know no connection by the tag in a datagram from `path`.
    pub(super) fn disown(&mut self, path: &Path, tag: u32) {
        let instance = self.instance.into();
        self.answer(path, tag, Greeting { instance, ..Greeting::new(kind::RESET) });
    }

    pub(super) fn answer(&mut self, path: &Path, tag: u32, greeting: Greeting) {
        if self.greetings.push_back((*path, Greeting { echo: tag.into(), ..greeting })).is_err() {
            self.meter.total.dropped_for_room += 1;
        }
    }

    #[cold]
    pub(super) fn on_greeting(
        &mut self,
        path: &Path,
        greeting: &Greeting,
        proof: Option<&Proof>,
    ) -> Checked {
        let peer = self.find(&path.address);
        if greeting.kind == kind::HELLO {
            return self.on_hello(path, peer, greeting, proof);
        }
        let Some(peer) = peer else { return self.stray() };
        let connection = self.connections.at_mut(peer)?;
        let reason = Failure::from_code(greeting.reason).filter(|why| why.is_disconnection());
        let answers_hello = greeting.echo.get() == connection.local_tag;
        let session = &mut connection.session;
        match (greeting.kind, connection.state) {
            (kind::CHALLENGE, State::Connecting) if answers_hello => {
                // A repeated challenge draws no repeated `HELLO`, so duplicates cannot breed.
                let cookie = greeting.cookie.get();
                if core::mem::replace(&mut session.sending_tag, cookie) != cookie {
                    (session.probe_owed, session.retry_at) = (true, None);
                }
                self.wake(peer)
            }
            (kind::WELCOME, State::Connecting)
                if answers_hello
                    && is_sound(greeting)
                    && self.keyring.accepts(greeting, proof, Some(peer))? =>
            {
                self.open(peer, path, greeting, proof)
            }
            (kind::REFUSE, State::Connecting) if answers_hello => {
                self.on_bad_news(peer, reason.unwrap_or(Failure::Protocol))
            }
            (kind::RESET, State::Open | State::Closing)
                if greeting.echo.get() == session.sending_tag =>
            {
                let restarted = greeting.instance.get() != session.remote_instance;
                let why = if restarted {
                    Failure::PeerRestarted
                } else {
                    reason.unwrap_or(Failure::ConnectionReset)
                };
                if self.keyring.is_signed_reset(peer, greeting)? {
                    return self.disconnect(peer, why);
                }
                self.on_bad_news(peer, why)
            }
            _ => self.stray(),
        }
    }

    /// Anyone could have sent this `REFUSE` or `RESET`, so with a key it only prompts a probe, and
    /// words the error if the peer then stays silent.
    fn on_bad_news(&mut self, peer: PeerIndex, why: Failure) -> Checked {
        let connection = self.connections.at_mut(peer)?;
        if !self.keyring.is_keyed() || connection.state == State::Closing {
            return self.disconnect(peer, why);
        }
        let session = &mut connection.session;
        if session.rumour.replace(why).is_none() && session.timeouts == 0 {
            session.probe_owed = true;
            session.restart_timer(self.now, self.peer_timeout_nanos);
        }
        self.wake(peer)
    }

    fn on_hello(
        &mut self,
        path: &Path,
        known: Option<PeerIndex>,
        hello: &Greeting,
        proof: Option<&Proof>,
    ) -> Checked {
        let tag = hello.tag.get();
        if hello.version != VERSION {
            return self.refuse(path, tag, Failure::Version);
        }
        if !is_sound(hello) {
            self.meter.total.dropped_malformed += 1;
            return Ok(());
        }
        match (self.keyring.is_keyed(), hello.services & Services::KEYED.bits() != 0) {
            (true, keyed) if !keyed || proof.is_none() => {
                return self.refuse(path, tag, Failure::KeyNeeded);
            }
            (false, true) => return self.refuse(path, tag, Failure::KeyUnexpected),
            _ => {}
        }
        let (mut local_tag, mut crossed) = (0, false);
        if let Some(peer) = known {
            let connection = self.connections.at(peer)?;
            (local_tag, crossed) = (connection.local_tag, connection.state == State::Connecting);
            if connection.state == State::Open && connection.remote_tag() == tag {
                self.answer(path, tag, self.introduction(kind::WELCOME, local_tag));
                return Ok(());
            }
        }

        // The cookie covers our present tag for that address, so a `HELLO` from before the
        // present connection cannot be replayed to end it.
        let period = self.now.as_nanos() >> COOKIE_PERIOD_SHIFT;
        let cookie_of = |period: u64| {
            let [high, low, port] = path.address.words();
            let tags = u64::from(tag) << 32 | u64::from(local_tag);
            // Never 0, which a first `HELLO` carries.
            U32::new((self.secret.sign([high, low, port, tags, period].as_bytes()) as u32).max(1))
        };
        let cookie = cookie_of(period);
        if hello.cookie != cookie && hello.cookie != cookie_of(period.wrapping_sub(1)) {
            self.meter.total.dropped_stray += u64::from(hello.cookie != 0);
            self.answer(path, tag, Greeting { cookie, ..Greeting::new(kind::CHALLENGE) });
            return Ok(());
        }

        if !self.keyring.accepts(hello, proof, None)? {
            return self.refuse(path, tag, Failure::WrongKey);
        }
        if self.close_by.is_some() && !crossed {
            return self.refuse(path, tag, Failure::PeerClosed);
        }
        let peer = match known {
            Some(peer) => peer,
            None => match self.admit(path.address, Applicant::Stranger)? {
                Some(peer) => peer,
                None => return self.refuse(path, tag, Failure::PeerFull),
            },
        };
        if !crossed {
            let restarted = self.connection(peer)?.session.remote_instance != hello.instance.get();
            self.disconnect(
                peer,
                if restarted { Failure::PeerRestarted } else { Failure::ConnectionReset },
            )?;
            self.connect(peer)?;
        }
        self.open(peer, path, hello, proof)?;
        self.answer(path, tag, self.introduction(kind::WELCOME, self.connection(peer)?.local_tag));
        Ok(())
    }

    fn open(
        &mut self,
        peer: PeerIndex,
        path: &Path,
        greeting: &Greeting,
        proof: Option<&Proof>,
    ) -> Checked {
        self.keyring.agree(peer, proof)?;
        let connection = self.connections.at_mut(peer)?;
        #[cfg(feature = "log")]
        log::info!("connected to {}", path.address);
        connection.state = State::Open;
        connection.path.hop = path.hop;
        connection.heard_at = self.now.ticks();
        let session = &mut connection.session;
        // The handshake's round trip is the one least likely to have met a queue of our making.
        let timed =
            session.retry_at.filter(|_| greeting.kind == kind::WELCOME && session.timeouts == 0);
        let patience = session.patience_nanos(0, self.peer_timeout_nanos);
        *session = Default::default();
        if let Some(due) = timed {
            session
                .rtt
                .sample(patience.saturating_sub(due.instant(self.now).nanos_since(self.now)));
        }
        session.sending_tag = stream_tag(greeting.tag.get(), connection.local_tag);
        session.remote_instance = greeting.instance.get();
        session.remote_services = greeting.services;
        session.agreed_datagram = greeting.max_datagram.get().min(self.max_datagram as u16);
        let capacity = usize::from(greeting.capacity_kib.get()) * 1024;
        let packets = capacity.checked_div(greeting.max_datagram.get().into()).unwrap_or(0);
        session.congestion = Congestion::new(packets);
        let before_first = Serial(FIRST_NUMBER.0 - 1);
        (session.next_number, session.echoed, session.latest_seen) =
            (FIRST_NUMBER, before_first, before_first);
        (session.send_position, session.receive_position) = (FIRST_POSITION, FIRST_POSITION);
        self.meter.count(peer, |traffic| traffic.connections += 1);
        self.wake(peer)
    }

    fn refuse(&mut self, path: &Path, tag: u32, why: Failure) -> Checked {
        // Anyone can cause this as often as they like, so it is not logged by default.
        #[cfg(feature = "log")]
        log::debug!("refused {}, which will report: {why}", path.address);
        self.meter.total.connections_refused += 1;
        self.answer(path, tag, Greeting { reason: why.code(), ..Greeting::new(kind::REFUSE) });
        Ok(())
    }

    fn stray(&mut self) -> Checked {
        self.meter.total.dropped_stray += 1;
        Ok(())
    }

    /// Never 0, which stands for no connection.
    fn fresh_tag(&mut self) -> u32 {
        (self.secret.draw() as u32).max(1)
    }
}

fn is_sound(introduction: &Greeting) -> bool {
    introduction.tag.get() != 0 && usize::from(introduction.max_datagram.get()) >= MIN_DATAGRAM
}
