//! Making windows, and what their members can map.

use std::num::NonZeroU32;
use std::time::Duration;

use anyhow::Result;
use muslin_hosted::group::{Error, Group, Placement};
use muslin_hosted::{Counters, Kind, Pool, Selector, SharedMemory, WindowOptions};
use rustix::process::{Resource, Rlimit, setrlimit};

use crate::job::Place::{Far, Near, NextDoor};
use crate::job::{PATIENCE, run};

const BYTES: WindowOptions = WindowOptions::READ_WRITE;

#[test]
fn one_slot_serves_loads_and_stores_nearby_and_rma_from_afar() -> Result<()> {
    run(&[Near, Near, NextDoor, Far], |me| {
        for placement in [Placement::Contiguous, Placement::PageAligned] {
            let vacant = me.endpoint.lock().vacant(Pool::Windows);
            let window = me.group().allocate(4, placement, BYTES)?;
            assert_eq!(me.endpoint.lock().vacant(Pool::Windows), vacant - 1);
            for member in 0..4 {
                let (memory, mark) = (window.shared_query(member)?.memory, [me.rank as u8 + 1]);
                assert_eq!(memory.len(), if me.can_map(member) { 4 } else { 0 });
                if memory.is_empty() {
                    window.inject(member, me.rank as u64, &mark)?;
                } else {
                    assert!(
                        placement == Placement::Contiguous || memory.as_ptr().addr() % 4096 == 0
                    );
                    memory.copy_in(me.rank, &mark);
                }
            }
            window.barrier()?;
            for member in 0..4 {
                assert_eq!(window.get(member, 0, vec![0_u8; 4])?.wait()?.to_vec(), [1, 2, 3, 4]);
            }
            assert_eq!(window.free()?.to_vec(), [1, 2, 3, 4]);
            assert_eq!(me.endpoint.lock().vacant(Pool::Windows), vacant);
        }
        Ok(())
    })
}

#[test]
fn the_targets_unit_and_size_decide_address_and_range() -> Result<()> {
    run(&[Near, Near, Far], |me| {
        let (len, unit) = [(4096, 8), (0, 1), (24, 4)][me.rank];
        let options = BYTES.unit(NonZeroU32::new(unit).unwrap());
        let window = me.group().allocate(len, Placement::Contiguous, options)?;
        if me.rank == 1 {
            window.put(0, 5, "four")?.wait()?;
            window.put(2, 5, "four")?.wait()?;
            assert!(window.put(2, 6, "four")?.wait().is_err());
            assert_eq!((window.shared_query(0)?.unit, window.describe(2)?.size), (8, 24));
        }
        let mut expected = vec![0; len];
        if len > 0 {
            expected[[40, 0, 20][me.rank]..][..4].copy_from_slice(b"four");
        }
        assert_eq!(window.free()?.to_vec(), expected);
        Ok(())
    })
}

#[test]
fn the_first_member_with_memory_is_found() -> Result<()> {
    run(&[Near, Near], |me| {
        let options = || BYTES.unit(NonZeroU32::new(me.rank as u32 + 1).unwrap());
        for (lens, expected) in [([0, 64], (1, 64, 2)), ([8, 64], (0, 8, 1)), ([0, 0], (0, 0, 1))] {
            let window = me.group().allocate(lens[me.rank], Placement::Contiguous, options())?;
            let first = window.first_shared();
            assert_eq!((first.member, first.memory.len(), first.unit), expected);
            assert_eq!(first.memory.as_ptr(), window.shared_query(first.member)?.memory.as_ptr());
            window.free()?;
        }
        let alone = Group::new(&me.endpoint, 0, [me.endpoint.address()])?;
        let window = alone.allocate(1024, Placement::Contiguous, BYTES)?;
        assert_eq!(window.first_shared().memory.len(), 1024);
        Ok(())
    })
}

#[test]
fn contiguous_segments_have_no_gaps_in_any_process() -> Result<()> {
    run(&[Near, Near, Far, NextDoor], |me| {
        let window = me.group().allocate([3, 0, 100, 5][me.rank], Placement::Contiguous, BYTES)?;
        if me.rank != 2 {
            let start = |member| window.shared_query(member).unwrap().memory.as_ptr().addr();
            assert_eq!((start(1) - start(0), start(3) - start(0)), (3, 3));
        }
        Ok(window.free().map(drop)?)
    })
}

#[test]
fn a_part_of_shareable_memory_is_mapped_and_private_memory_is_not() -> Result<()> {
    run(&[Near, Near, Near], |me| {
        let whole = SharedMemory::allocate(8192)?;
        let window = match me.rank {
            0 => me.group().create(whole.slice(5000..5003).unwrap(), BYTES)?,
            _ => me.group().create(vec![0_u8; 3], BYTES)?,
        };
        let lens = [0, 1, 2].map(|member| window.shared_query(member).unwrap().memory.len());
        assert_eq!(lens, [3, 0, 0]);
        window.shared_query(0)?.memory.copy_in(me.rank, &[b"abc"[me.rank]]);
        window.inject(1, me.rank as u64, &[b"xyz"[me.rank]])?;
        assert_eq!(window.free()?.to_vec(), [*b"abc", *b"xyz", [0; 3]][me.rank]);
        assert!(me.rank != 0 || whole.to_vec()[4999..5004] == *b"\0abc\0");
        Ok(())
    })
}

#[test]
fn a_neighbour_that_cannot_map_gets_size_0_and_uses_the_link() -> Result<()> {
    run(&[Near, Near], |me| {
        if me.rank == 1 {
            let statm = std::fs::read_to_string("/proc/self/statm")?;
            let pages: u64 = statm.split(' ').next().unwrap().parse()?;
            let limit = Some(pages * 4096 + (16 << 20));
            setrlimit(Resource::As, Rlimit { current: limit, maximum: limit })?;
        }
        let window = me.group().allocate([32 << 20, 4][me.rank], Placement::Contiguous, BYTES)?;
        let lens = [0, 1].map(|member| window.shared_query(member).unwrap().memory.len());
        assert_eq!(lens, [[32 << 20, 4], [0, 4]][me.rank]);
        window.put(1 - me.rank, 0, "here")?;
        window.barrier()?;
        assert_eq!(window.get(me.rank, 0, vec![0_u8; 4])?.wait()?.to_vec(), b"here");
        Ok(window.free().map(drop)?)
    })
}

#[test]
fn the_applications_receives_completions_and_counters_see_nothing() -> Result<()> {
    run(&[Near, Far], |me| {
        let (endpoint, other) = (&me.endpoint, 1 - me.rank);
        let peer = endpoint.add_peer(me.addresses[other])?;
        // The first notes bear tag 0 too. Member 0 has wildcards posted, and 1 an early message.
        if me.rank == 0 {
            endpoint.receive(Selector::ANY_TAG, vec![0_u8; 512], 1)?;
            endpoint.receive(Selector::tag(0).from(peer), vec![0_u8; 512], 2)?;
            endpoint.receive(Selector::UNTAGGED, vec![0_u8; 512], 3)?;
            endpoint.inject_tagged(peer, 0, b"early")?;
            endpoint.flush(None, PATIENCE)?;
        }
        let counts = || {
            let Counters { sends, receives, writes, reads, .. } = *endpoint.lock().counters();
            [sends, receives, writes, reads]
        };
        let before = counts();
        let window = Group::new(endpoint, me.rank, [peer, peer])?.allocate(
            8,
            Placement::Contiguous,
            BYTES,
        )?;
        window.put(other, 0, "8 bytes!")?;
        window.get(other, 0, vec![0_u8; 8])?.wait()?;
        window.free()?;
        assert!(endpoint.wait(Duration::ZERO).is_err());
        assert_eq!(counts(), before);
        me.meet("freed")?;

        if me.rank == 1 {
            endpoint.receive(Selector::ANY_TAG, vec![0_u8; 512], 1)?;
            endpoint.inject_tagged(peer, 9, b"later")?;
        }
        let received = endpoint.wait(PATIENCE)?;
        assert_eq!((received.kind, received.context, received.len), (Kind::Receive, 1, 5));
        assert_eq!(received.buffer.unwrap().to_vec()[..5], *[b"later", b"early"][me.rank]);
        Ok(())
    })
}

#[test]
fn windows_that_are_dropped_or_freed_leave_no_slot_behind() -> Result<()> {
    run(&[Near, Near, Far], |me| {
        let pools = [Pool::Transmits, Pool::Receives, Pool::Early, Pool::Windows, Pool::Chunks];
        let before = pools.map(|pool| me.endpoint.lock().config().capacity(pool));
        let [dropped, freed, deserted] = [me.window(8)?, me.window(8)?, me.window(8)?];
        dropped.put((me.rank + 1) % 3, 0, "unwaited")?;
        drop(dropped);
        freed.free()?;
        if me.rank > 0 {
            assert!(matches!(deserted.barrier(), Err(Error::Left { member: 0, .. })));
            assert!(matches!(deserted.barrier(), Err(Error::Broken { .. })));
        }
        drop(deserted);
        let restored =
            |core: &mut muslin_hosted::Core| pools.map(|pool| core.vacant(pool)) == before;
        me.endpoint.wait_until(PATIENCE, |core| restored(core).then_some(()))?;
        me.meet("checked")
    })
}
