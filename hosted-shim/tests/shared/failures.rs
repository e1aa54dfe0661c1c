//! One member's failure is an error for all, and leaves nobody waiting.

use std::time::Duration;

use anyhow::Result;
use muslin_hosted::element::{AtomicOp, Description};
use muslin_hosted::group::{Error, Group, Placement};
use muslin_hosted::{Endpoint, Options, Pool, Selector, Source, WindowOptions};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::job::Place::{Far, Near};
use crate::job::{PATIENCE, run};

const BYTES: WindowOptions = WindowOptions::READ_WRITE;

#[test]
fn too_little_backing_is_an_error_for_all_and_the_group_goes_on() -> Result<()> {
    run(&[Near, Near, Far], |me| {
        setrlimit(Resource::Fsize, Rlimit { current: Some(64 << 20), maximum: Some(64 << 20) })?;
        for placement in [Placement::Contiguous, Placement::PageAligned] {
            let error =
                me.group().allocate([0, 128 << 20, 8][me.rank], placement, BYTES).unwrap_err();
            assert!(error.to_string().contains("cannot back 134217728 bytes"), "{error}");
        }
        let core = me.endpoint.lock();
        assert_eq!(core.vacant(Pool::Windows), core.config().windows);
        drop(core);
        Ok(me.window(8)?.free().map(drop)?)
    })
}

#[test]
fn a_failed_creation_hands_everyones_memory_back() -> Result<()> {
    run(&[Near, Near, Far], |me| {
        let failed = match me.rank {
            1 => me.group().create("mine", BYTES),
            _ => me.group().create(b"mine".to_vec(), BYTES),
        };
        let failed = failed.unwrap_err();
        assert!(failed.to_string().contains("read-only"), "{failed}");
        assert_eq!(failed.buffer.unwrap().to_vec(), b"mine");
        Ok(())
    })
}

#[test]
fn a_member_killed_mid_way_fails_the_others_and_its_memory_stays_mapped() -> Result<()> {
    run(&[Near, Near, Near, Far], |me| {
        let window = me.window(8)?;
        window.fetch_value(0, 0, AtomicOp::Sum, 1_u64)?;
        me.meet("added")?;
        if me.rank == 0 {
            me.die();
        }
        if me.rank == 3 {
            let poke = || window.fetch_value(0, 0, AtomicOp::Sum, 0_u64).err();
            let error = std::iter::repeat_with(poke).flatten().next().unwrap();
            assert!(
                matches!(error, Error::Access { member: 0, cause } if cause.is_disconnection())
            );
        }
        let victim = window.shared_query(0)?.memory;
        let failed = window.free().unwrap_err();
        assert!(matches!(failed.error, Error::Lost { member: 0, .. }), "{failed}");
        assert!(failed.buffer.is_some());
        assert!(me.rank == 3 || victim.to_vec() == 4_u64.to_ne_bytes());
        Ok(())
    })
}

#[test]
fn a_member_killed_while_the_others_create_fails_them() -> Result<()> {
    run(&[Near, Near, Far], |me| {
        // Only an added peer's notes are kept.
        let group = me.group();
        if me.rank == 1 {
            let both_wait = |core: &mut muslin_hosted::Core| {
                core.vacant(Pool::Early) + 2 == core.config().early
            };
            me.endpoint.wait_until(PATIENCE, |core| both_wait(core).then_some(()))?;
            me.die();
        }
        let error = group.allocate(8, Placement::Contiguous, BYTES).unwrap_err();
        assert!(matches!(error, Error::Lost { member: 1, .. }), "{error}");
        Ok(())
    })
}

#[test]
fn a_member_that_comes_too_late_fails_too() -> Result<()> {
    run(&[Near, Near], |me| {
        if me.rank == 0 {
            let hasty = me.group().timeout(Duration::from_millis(50));
            let error = hasty.allocate(8, Placement::PageAligned, BYTES).unwrap_err();
            assert!(matches!(error, Error::TimedOut { member: 1, .. }), "{error}");
        }
        me.meet("given up")?;
        if me.rank == 1 {
            assert!(me.window(8).unwrap_err().to_string().contains("member 0 gave up"));
        }
        Ok(me.window(8)?.free().map(drop)?)
    })
}

#[test]
fn members_that_disagree_are_told_about_what() -> Result<()> {
    run(&[Near, Near], |me| {
        let placement = [Placement::Contiguous, Placement::PageAligned][me.rank];
        let error = me.group().allocate(8, placement, BYTES).unwrap_err();
        assert!(error.to_string().contains("whether segments are contiguous"), "{error}");

        let both_first =
            Group::new(&me.endpoint, 0, [me.rank, 1 - me.rank].map(|at| me.addresses[at]))?;
        let error = both_first.allocate(8, Placement::PageAligned, BYTES).unwrap_err();
        assert!(error.to_string().contains("the list of members"), "{error}");

        let window = me.window(8)?;
        let error = if me.rank == 0 {
            window.barrier()
        } else {
            window.free().map(drop).map_err(Error::from)
        };
        assert!(error.unwrap_err().to_string().contains("which collective call"));

        let twice = [0, 1, 1].map(|at| me.addresses[at]);
        assert!(matches!(Group::new(&me.endpoint, me.rank, twice), Err(Error::Duplicate { .. })));
        assert!(matches!(Group::new(&me.endpoint, 3, twice), Err(Error::NoSuchMember { .. })));
        Ok(())
    })
}

/// Plays member 1 of two for `rounds` rounds, by sending member 0's notes back, after `alter`.
fn mimic(
    endpoint: &Endpoint,
    to: muslin_hosted::Address,
    name: u64,
    rounds: usize,
    alter: fn(&mut [u8]),
) -> Result<()> {
    let (peer, mut tag) = (endpoint.add_peer(to)?, name);
    for round in 0..rounds {
        let ticket = endpoint.receive(Selector::apart(peer, tag), vec![0_u8; 256], 0)?;
        let received = endpoint.wait_until(PATIENCE, |core| core.take_completion(ticket))?;
        let note = &mut received.buffer.unwrap().to_vec()[..received.len];
        // After the round and the next tag come a hello's rank, or an offer's key.
        match round {
            0 => note[9] = 1,
            1 => alter(&mut note[9..]),
            _ => {}
        }
        endpoint.post_send(
            peer,
            Some(tag),
            Source::Inject(note),
            Options::new(0).apart().quiet(),
        )?;
        tag = u64::from_le_bytes(note[1..9].try_into()?);
    }
    Ok(())
}

#[test]
fn a_false_description_is_refused_and_a_false_place_is_not_mapped() -> Result<()> {
    fn description(offer: &mut [u8]) -> &mut [u8] {
        offer.last_chunk_mut::<{ Description::ENCODED_LEN }>().unwrap()
    }
    run(&[Near, Near], |me| {
        // One field of an unknown type; a size beyond the file's; a token that is not the file's.
        let unknown_type: fn(&mut [u8]) =
            |offer| description(offer)[17..25].copy_from_slice(&[1, 0, 0, 0, 0, 1, 0, 99]);
        let false_places: [fn(&mut [u8]); 2] =
            [|offer| description(offer)[1] = 1, |offer| offer[8] ^= 1];
        if me.rank == 1 {
            mimic(&me.endpoint, me.addresses[0], 1, 2, unknown_type)?;
            false_places
                .into_iter()
                .try_for_each(|alter| mimic(&me.endpoint, me.addresses[0], 0, 3, alter))?;
        } else {
            let error = me.group().named(1).allocate(8, Placement::PageAligned, BYTES).unwrap_err();
            assert!(matches!(error, Error::Description { member: 1, .. }), "{error}");
            for _ in false_places {
                assert!(me.window(8)?.shared_query(1)?.memory.is_empty());
            }
        }
        me.meet("done")
    })
}

#[test]
fn a_window_keeps_working_after_a_forked_child_drops_it_and_exits() -> Result<()> {
    run(&[Near, Near, Far], |me| {
        let window = me.window(3)?;
        let segment = window.shared_query(me.rank)?.memory;
        // Any thread may hold the lock at a fork, so the child must not need it.
        let locked = me.endpoint.lock();
        // SAFETY: no other thread holds a lock that the child takes.
        let ForkResult::Parent { child } = unsafe { fork() }? else {
            drop((segment, window));
            // SAFETY: it only ends the process. Exit handlers would take what the parent's other
            // threads own for leaks.
            unsafe { nix::libc::_exit(0) }
        };
        drop(locked);
        assert_eq!(waitpid(child, None)?, WaitStatus::Exited(child, 0));
        for member in 0..3 {
            window.inject(member, me.rank as u64, &[me.rank as u8 + 1])?;
        }
        window.barrier()?;
        assert_eq!(segment.to_vec(), [1, 2, 3]);
        window.free()?;
        Ok(())
    })
}
