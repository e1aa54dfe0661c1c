//! Waiting as futures, for any executor.
//!
//! While a task is pending, the background thread watches the link and the timers. Whatever else
//! touches the core rings for that thread, and it alone wakes tasks, so no other call pays.

use std::future::poll_fn;
use std::task::{Poll, Waker};
use std::time::Duration;

use muslin_core::{Buffer, Completion, PeerId};

use super::tasks::TaskId;
use super::{Core, Endpoint, Event};

/// Each of these is the blocking call of the same name, without its timeout: use the executor's.
/// They are safe to cancel, since a future takes nothing from the endpoint until it is ready.
impl<B: Buffer + 'static> Endpoint<B> {
    /// Takes the next completion. Of several tasks that wait, any one may get it.
    ///
    /// ```
    /// # use muslin_hosted::{Endpoint, Selector};
    /// # #[tokio::main(flavor = "current_thread")]
    /// # async fn main() -> anyhow::Result<()> {
    /// let (client, server) = (Endpoint::bind("127.0.0.1")?, Endpoint::bind("127.0.0.1")?);
    /// server.receive(Selector::UNTAGGED, vec![0u8; 64], 0)?;
    /// client.send(client.add_peer(server.address())?, "hello", 0)?;
    /// assert_eq!(server.wait_async().await.len, 5);
    /// # Ok(())
    /// # }
    /// ```
    pub async fn wait_async(&self) -> Completion<B> {
        self.wait_until_async(Core::next_completion).await
    }

    /// Takes the next completion, or the end of a connection.
    pub async fn wait_event_async(&self) -> Event<B> {
        self.wait_until_async(Event::take).await
    }

    /// Waits until every transmit to `peer`, or to anyone, has finished.
    pub async fn flush_async(&self, peer: Option<PeerId>) {
        self.wait_until_async(|core| (core.unfinished(peer) == 0).then_some(())).await;
    }

    /// Closes every connection in order, after which dropping the endpoint waits for no peer.
    /// The close goes on if this is cancelled.
    pub async fn close_async(&self, linger: Duration) {
        self.lock().close(linger);
        self.wait_until_async(|core| core.is_closed().then_some(())).await;
    }

    /// Waits until `check` gives something. It runs under the lock: first, and then whenever the
    /// endpoint may have changed. Other tasks look again only after a check that gives something.
    pub async fn wait_until_async<T>(&self, mut check: impl FnMut(&mut Core<B>) -> Option<T>) -> T {
        let mut pending = Pending { endpoint: self, task: None };
        poll_fn(|context| pending.look(&mut check, context.waker())).await
    }
}

/// A future's place among the endpoint's tasks, which it gives up when it is dropped.
struct Pending<'a, B: Buffer + 'static> {
    endpoint: &'a Endpoint<B>,
    task: Option<TaskId>,
}

impl<B: Buffer + 'static> Pending<'_, B> {
    fn look<T>(
        &mut self,
        check: &mut impl FnMut(&mut Core<B>) -> Option<T>,
        waker: &Waker,
    ) -> Poll<T> {
        self.leave();
        // A look that finds nothing is not a call: it would make every other task look in turn.
        let mut guard = self.endpoint.shared.lock();
        guard.ring();
        let found = check(&mut guard).or_else(|| {
            guard.progress_for_tasks();
            guard.note_poll();
            check(&mut guard)
        });
        if let Some(found) = found {
            guard.note_call();
            return Poll::Ready(found);
        }
        self.task = Some(guard.add_task(waker.clone()));
        Poll::Pending
    }

    fn leave(&mut self) {
        let _waker =
            self.task.take().and_then(|task| self.endpoint.shared.lock().remove_task(task));
    }
}

impl<B: Buffer + 'static> Drop for Pending<'_, B> {
    fn drop(&mut self) {
        self.leave();
    }
}
