//! Who moves an endpoint: its background thread, and threads that wait.

use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use muslin_hosted::{Kind, Options, Selector, Target, TimedOut, WindowOptions};

use crate::support::{PATIENCE, loopback, next, next_bytes, pattern};

#[test]
fn an_endpoint_that_nobody_calls_acknowledges_and_serves_rma() -> Result<()> {
    let (client, server, peer) = loopback()?;
    server.add_peer(client.address())?;
    let key = server.open_window(vec![0u8; 1 << 20], WindowOptions::READ_WRITE)?;
    client.send(peer, "hello", 0)?;
    next(&client, Kind::Send)?;
    client.write(Target::new(peer, key), pattern(0, 1 << 20), 0)?;
    next(&client, Kind::Write)?;
    client.read(Target::new(peer, key), vec![0u8; 1 << 20], 0)?;
    assert!(next_bytes(&client, Kind::Read)? == pattern(0, 1 << 20));
    Ok(())
}

#[test]
fn records_held_back_for_packing_leave_without_another_call() -> Result<()> {
    let (client, server, peer) = loopback()?;
    // The second round finds the connection made, and the background thread asleep.
    for _ in 0..2 {
        for number in 0..100 {
            client.send(peer, pattern(number, 8), Options::new(0).more().quiet())?;
        }
        for number in 0..100 {
            server.receive(Selector::UNTAGGED, vec![0u8; 8], 0)?;
            assert_eq!(next_bytes(&server, Kind::Receive)?, pattern(number, 8));
        }
        thread::sleep(Duration::from_millis(50));
    }
    assert!(client.lock().traffic().datagrams_sent < 200);
    Ok(())
}

#[test]
fn a_wait_lasts_its_timeout_and_cancels_nothing() -> Result<()> {
    let (client, server, peer) = loopback()?;
    server.receive(Selector::UNTAGGED, vec![0u8; 8], 0)?;
    for timeout in [0, 1, 100].map(Duration::from_millis) {
        let start = Instant::now();
        assert_eq!(server.wait(timeout).err(), Some(TimedOut(timeout)));
        assert!((timeout..PATIENCE).contains(&start.elapsed()));
    }
    client.send(peer, "late", 0)?;
    assert_eq!(server.wait(Duration::MAX)?.len, 4);
    Ok(())
}

#[test]
fn threads_that_share_endpoints_lose_no_wake_up() -> Result<()> {
    const THREADS: u64 = 4;
    const ROUNDS: u64 = 200;
    let (client, server, peer) = loopback()?;
    let back = server.add_peer(client.address())?;
    let start = Instant::now();
    let ask = |thread| {
        let mut answered = Vec::new();
        for round in 0..ROUNDS {
            // Pauses on either side of the time after which a waiter goes to sleep.
            thread::sleep(Duration::from_micros(round % 7 * round % 5 * 400));
            client.receive(Selector::ANY_TAG, vec![0u8; 8], 0)?;
            client.inject_tagged(peer, thread * ROUNDS + round, b"ask")?;
            answered.extend(next(&client, Kind::Receive)?.tag);
        }
        anyhow::Ok(answered)
    };
    let answer = || {
        for _ in 0..ROUNDS {
            server.receive(Selector::ANY_TAG, vec![0u8; 8], 0)?;
            server.inject_tagged(back, next(&server, Kind::Receive)?.tag.unwrap(), b"answer")?;
        }
        anyhow::Ok(())
    };
    let answered: Result<Vec<_>> = thread::scope(|scope| {
        let pairs = (0..THREADS).map(|n| (scope.spawn(move || ask(n)), scope.spawn(answer)));
        let pairs: Vec<_> = pairs.collect();
        pairs.into_iter().map(|(a, b)| b.join().unwrap().and(a.join().unwrap())).collect()
    });
    let mut answered = answered?.concat();
    answered.sort_unstable();
    assert!(answered.into_iter().eq(0..THREADS * ROUNDS));
    // A waiter that is not woken finds its completion only when its time is up.
    assert!(start.elapsed() < PATIENCE);
    Ok(())
}

#[test]
fn a_sleeper_is_woken_by_a_completion_that_another_threads_call_makes() -> Result<()> {
    let (endpoint, ..) = loopback()?;
    let ticket = endpoint.receive(Selector::UNTAGGED, vec![0u8; 8], 7)?;
    let start = Instant::now();
    let done = thread::scope(|scope| {
        let sleeper = scope.spawn(|| endpoint.wait(PATIENCE));
        thread::sleep(Duration::from_millis(50));
        assert!(endpoint.cancel(ticket));
        sleeper.join().unwrap()
    })?;
    assert!(done.context == 7 && start.elapsed() < PATIENCE);
    Ok(())
}

#[test]
fn calls_that_do_not_poll_do_not_keep_the_background_thread_away() -> Result<()> {
    let (client, server, peer) = loopback()?;
    server.add_peer(client.address())?;
    let key = server.open_window(vec![0u8; 1], WindowOptions::READ_WRITE)?;
    client.inject_write(Target::new(peer, key), &[7])?;
    client.inject(peer, b"early")?;
    let start = Instant::now();
    while server.peek(Selector::UNTAGGED).is_none() || server.lock().window(key)?.to_vec() != [7] {
        client.peek(Selector::UNTAGGED);
        assert!(start.elapsed() < PATIENCE, "nothing moved");
    }
    Ok(())
}
