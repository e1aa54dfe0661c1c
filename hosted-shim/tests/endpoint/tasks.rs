//! Async tasks that wait on an endpoint: who wakes them, and when nobody should.

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, mpsc};
use std::task::{Context, Poll, Wake, Waker};
use std::thread;
use std::time::Duration;

use anyhow::Result;
use muslin_hosted::link::AnyLink;
use muslin_hosted::{Address, Config, Endpoint, Event, Failure, Kind, Options, Selector};
use muslin_rig::Namespace;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::support::{PATIENCE, loopback, next, open, pattern};

/// Long enough for every thread to have gone to sleep.
const A_WHILE: Duration = Duration::from_millis(100);

/// An executor that polls only when woken. A timer of tokio's would poll once more as it fired,
/// and so hide a lost wake-up.
struct Executor {
    bell: Arc<Bell>,
    rung: mpsc::Receiver<()>,
}

struct Bell(mpsc::Sender<()>);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        let _nobody_listens = self.0.send(());
    }
}

impl Executor {
    fn new() -> Self {
        let (bell, rung) = mpsc::channel();
        Self { bell: Arc::new(Bell(bell)), rung }
    }

    fn poll<F: Future>(&self, future: Pin<&mut F>) -> Poll<F::Output> {
        future.poll(&mut Context::from_waker(&Arc::clone(&self.bell).into()))
    }

    /// Finishes a future that is pending.
    fn resume<F: Future>(&self, mut future: Pin<&mut F>) -> F::Output {
        loop {
            self.rung.recv_timeout(PATIENCE).expect("the task is woken");
            if let Poll::Ready(output) = self.poll(future.as_mut()) {
                return output;
            }
        }
    }

    fn run<F: Future>(&self, future: F) -> F::Output {
        let mut future = pin!(future);
        match self.poll(future.as_mut()) {
            Poll::Ready(output) => output,
            Poll::Pending => self.resume(future),
        }
    }
}

#[test]
fn a_task_is_woken_by_an_arrival_and_by_another_threads_call() -> Result<()> {
    let (client, server, peer) = loopback()?;
    let executor = Executor::new();
    // Pauses on either side of the background thread's patience.
    for round in 0..200 {
        let ticket = server.receive(Selector::UNTAGGED, vec![0u8; 8], round)?;
        let mut waiting = pin!(server.wait_async());
        assert!(executor.poll(waiting.as_mut()).is_pending());
        thread::sleep(Duration::from_micros(round % 7 * 300));
        let expected = if round % 2 == 0 {
            client.inject(peer, b"news").map(|_| Ok(()))?
        } else {
            assert!(server.cancel(ticket));
            Err(Failure::Cancelled)
        };
        let done = executor.resume(waiting);
        assert_eq!((done.context, done.result), (round, expected));
    }
    Ok(())
}

#[test]
fn a_task_is_woken_by_a_timer() -> Result<()> {
    let (endpoint, silent) = Namespace::new()?.run(|| {
        let link = AnyLink::open(&"udp".parse()?, "127.0.0.1".parse()?)?;
        let config = Config { peer_timeout: A_WHILE, ..Config::HOSTED };
        let endpoint: Endpoint = Endpoint::new(link, &config)?;
        anyhow::Ok((endpoint, std::net::UdpSocket::bind("127.0.0.1:0")?))
    })?;
    endpoint.send(endpoint.add_peer(Address::from(silent.local_addr()?))?, "anyone?", 0)?;
    assert_eq!(Executor::new().run(endpoint.wait_async()).result, Err(Failure::NoAnswer));
    Ok(())
}

#[test]
fn a_task_is_woken_while_a_thread_waits_for_something_else() -> Result<()> {
    let (client, server, peer) = loopback()?;
    let last = server.receive(Selector::tag(1), vec![0u8; 8], 0)?;
    thread::scope(|scope| {
        let sleeper = scope
            .spawn(|| server.wait_until(PATIENCE * 2, |core| core.is_finished(last).then_some(())));
        for _ in 0..3 {
            thread::sleep(A_WHILE);
            server.receive(Selector::UNTAGGED, vec![0u8; 8], 0)?;
            let (executor, mut waiting) = (Executor::new(), pin!(server.wait_async()));
            assert!(executor.poll(waiting.as_mut()).is_pending());
            client.inject(peer, b"news")?;
            assert_eq!(executor.resume(waiting).len, 4);
        }
        client.inject_tagged(peer, 1, b"")?;
        Ok(sleeper.join().unwrap()?)
    })
}

#[test]
fn tasks_on_an_idle_endpoint_do_not_wake_each_other() -> Result<()> {
    let endpoint = open(&Namespace::new()?, "udp", "127.0.0.1")?;
    let executor = Executor::new();
    let mut futures = [pin!(endpoint.wait_async()), pin!(endpoint.wait_async())];
    for _ in 0..3 {
        assert!(futures.iter_mut().all(|future| executor.poll(future.as_mut()).is_pending()));
        assert!(executor.rung.recv_timeout(A_WHILE).is_err());
    }
    Ok(())
}

#[test]
fn a_future_that_is_dropped_keeps_no_waker_and_loses_nothing() -> Result<()> {
    let (client, server, peer) = loopback()?;
    let (gone, stays) = (Executor::new(), Executor::new());
    assert!(gone.poll(pin!(server.wait_async())).is_pending());
    assert_eq!(Arc::strong_count(&gone.bell), 1);

    server.receive(Selector::UNTAGGED, vec![0u8; 8], 7)?;
    let (mut first, mut second) = (Box::pin(server.wait_async()), pin!(server.wait_async()));
    assert!(gone.poll(first.as_mut()).is_pending() && stays.poll(second.as_mut()).is_pending());
    client.send(peer, "news", 0)?;
    next(&client, Kind::Send)?;
    gone.rung.recv_timeout(PATIENCE)?;
    drop(first);
    assert_eq!(stays.resume(second).context, 7);
    Ok(())
}

#[test]
fn a_flush_and_a_close_finish_and_the_peer_hears_of_it() -> Result<()> {
    let (client, server, peer) = loopback()?;
    let executor = Executor::new();
    server.receive(Selector::UNTAGGED, vec![0u8; 1 << 20], 0)?;
    client.send(peer, pattern(0, 1 << 20), Options::new(0).quiet())?;
    executor.run(client.flush_async(None));
    assert_eq!(client.lock().unfinished(None), 0);
    let Event::Completion(done) = executor.run(server.wait_event_async()) else { panic!() };
    assert!(done.buffer.unwrap().to_vec() == pattern(0, 1 << 20));

    let back = server.add_peer(client.address())?;
    executor.run(client.close_async(PATIENCE));
    assert!(client.lock().is_closed());
    assert!(
        matches!(executor.run(server.wait_event_async()), Event::Peer(end) if end.peer == back)
    );
    Ok(())
}

#[test]
fn a_waker_may_drop_its_task_and_the_endpoint_with_it() -> Result<()> {
    struct Task(Mutex<Option<Pin<Box<dyn Future<Output = ()> + Send>>>>, Bell);
    impl Wake for Task {
        fn wake(self: Arc<Self>) {
            drop(self.0.lock().unwrap().take());
            self.1.0.send(()).unwrap();
        }
    }

    let (client, server, peer) = loopback()?;
    let (bell, dropped) = mpsc::channel();
    let future = Box::pin(async move { drop(server.wait_async().await) });
    let task = Arc::new(Task(Mutex::new(Some(future)), Bell(bell)));
    let waker = Waker::from(Arc::clone(&task));
    let mut context = Context::from_waker(&waker);
    assert!(task.0.lock().unwrap().as_mut().unwrap().as_mut().poll(&mut context).is_pending());
    client.inject(peer, b"news")?;
    Ok(dropped.recv_timeout(PATIENCE)?)
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn tokio_tasks_that_keep_giving_up_take_each_completion_once() -> Result<()> {
    const TASKS: u64 = 8;
    const EACH: u64 = 100;
    let (client, server, peer) = loopback()?;
    let (server, mut tasks) = (Arc::new(server), JoinSet::new());
    for task in 0..TASKS {
        let server = Arc::clone(&server);
        tasks.spawn(async move {
            let mut tags = Vec::new();
            while tags.len() < EACH as usize {
                let limit = if task % 2 == 0 { PATIENCE } else { Duration::from_millis(1) };
                tags.extend(
                    timeout(limit, server.wait_async()).await.ok().and_then(|done| done.tag),
                );
            }
            tags
        });
    }
    for tag in 0..TASKS * EACH {
        server.receive(Selector::ANY_TAG, vec![0u8; 8], 0)?;
        client.inject_tagged(peer, tag, b"news")?;
        if tag % 16 == 0 {
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
    let mut tags = timeout(PATIENCE, tasks.join_all()).await?.concat();
    tags.sort_unstable();
    assert!(tags.into_iter().eq(0..TASKS * EACH));
    Ok(())
}
