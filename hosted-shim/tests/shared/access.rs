//! RMA and atomics, which do the same whether the target is mapped or not.

use std::sync::atomic::{AtomicU64, Ordering};

use anyhow::Result;
use muslin_hosted::element::{AtomicOp, ByteOrder, Field, Layout, Narrowing, Scalar};
use muslin_hosted::group::{Error, Placement};
use muslin_hosted::{Access, Error as Refusal, Failure, Kind, Memory, SharedMemory, WindowOptions};

use crate::job::Place::{Far, Near, NextDoor};
use crate::job::{PATIENCE, run};

#[test]
fn cpu_mapped_and_remote_atomics_on_one_word_never_return_a_value_twice() -> Result<()> {
    const EACH: usize = 10_000;
    run(&[Near, NextDoor, Far], |me| {
        let (counter, tally) = (me.window(8)?, me.window(3 * EACH)?);
        let word = counter.shared_query(0)?.memory;
        let mut seen = vec![0_u8; 3 * EACH];
        for turn in 0..EACH as u64 {
            // The near members keep pace with the far one, so that all three contend throughout.
            while me.rank < 2
                && counter.fetch_value(0, 0, AtomicOp::Read, 0_u64)? < 3 * (turn - turn % 500)
            {
                std::thread::yield_now();
            }
            let old = match me.rank {
                0 => word.atomic::<AtomicU64>(0).unwrap().fetch_add(1, Ordering::AcqRel),
                _ => counter.fetch_value(0, 0, AtomicOp::Sum, 1_u64)?,
            };
            seen[old as usize] += 1;
        }
        tally.accumulate(0, 0, AtomicOp::Sum, Scalar::U8, seen)?;
        let (sum, seen) = (counter.free()?.to_vec(), tally.free()?.to_vec());
        if me.rank == 0 {
            assert_eq!(sum, (3 * EACH as u64).to_ne_bytes());
            assert!(seen.iter().all(|&times| times == 1));
        }
        Ok(())
    })
}

#[test]
fn every_atomic_on_every_type_does_the_same_near_and_far() -> Result<()> {
    // Long enough to be cut into several pieces on either path.
    const LEN: usize = 4096;
    run(&[Near, Near, Far], |me| {
        let window = me.window(LEN)?;
        let pattern =
            |len, seed| (0..len).map(|at: usize| (at / 8 * seed % 5) as u8).collect::<Vec<_>>();
        let pairs = AtomicOp::ALL.into_iter().flat_map(|op| Scalar::ALL.map(|scalar| (op, scalar)));
        for (op, scalar) in pairs.filter(|(op, scalar)| me.rank == 0 && op.supports(*scalar)) {
            let [near, far] = [1, 2].map(|member| {
                window.put(member, 0, pattern(LEN, 3)).unwrap();
                let operands = pattern(LEN * op.operands().max(1), 7);
                let old = window.fetch(member, 0, op, scalar, operands).unwrap();
                let new = window.get(member, 0, vec![0_u8; LEN]).unwrap();
                assert!(old.wait().unwrap().to_vec()[..LEN] == pattern(LEN, 3), "{op} {scalar}");
                new.wait().unwrap().to_vec()
            });
            assert!(near == far, "{op} on {scalar}");
            assert!(op != AtomicOp::Read || near == pattern(LEN, 3), "a read changed {scalar}");
            assert!(op != AtomicOp::Write || near == pattern(LEN, 7), "a write of {scalar}");
        }
        Ok(window.free().map(drop)?)
    })
}

#[test]
fn accesses_take_effect_in_the_order_made() -> Result<()> {
    run(&[Near, Near, Far], |me| {
        const LEN: usize = 1 << 20;
        let window = me.window(LEN)?;
        for member in (0..3).filter(|_| me.rank == 0) {
            let ones = SharedMemory::allocate(LEN)?;
            ones.copy_in(0, &vec![1; LEN]);
            window.put(member, 0, ones)?;
            let before = window.get(member, 0, SharedMemory::allocate(LEN)?)?;
            window.inject(member, LEN as u64 - 1, &[40])?;
            window.accumulate(member, LEN as u64 - 1, AtomicOp::Sum, Scalar::U8, vec![2_u8])?;
            assert_eq!(window.compare_swap(member, LEN as u64 - 1, 41_u8, 0)?, 42);
            assert_eq!(window.compare_swap(member, LEN as u64 - 1, 42_u8, 7)?, 42);
            window.flush(member)?;
            assert!(before.is_finished() && before.wait()?.to_vec() == vec![1; LEN]);
        }
        assert_eq!(window.free()?.to_vec()[LEN - 2..], [1, 7]);
        Ok(())
    })
}

#[test]
fn typed_access_converts_to_each_members_layout() -> Result<()> {
    const COUNT: usize = 3000;
    run(&[Near, Near, Far], |me| {
        // A big-endian 32-bit number in every 8 bytes, whose padding must be left alone.
        let padded = Layout::record(&[Field::new(Scalar::I32, 4)], 8)?.with_order(ByteOrder::Big);
        let options = WindowOptions::READ_WRITE.layout(padded);
        let window = me.group().allocate(8 * (COUNT + 1), Placement::Contiguous, options)?;
        window.shared_query(me.rank)?.memory.copy_in(0, &[0xee; 8 * (COUNT + 1)]);
        window.barrier()?;

        let floats = window.typed(&Layout::of(Scalar::F64), Narrowing::Refuse).map(drop);
        assert!(floats.unwrap_err().to_string().contains("member 0 cannot be converted: field 0"));
        let longs = window.typed(&Layout::of(Scalar::I64), Narrowing::Refuse)?;
        let bytes = window.typed(&Layout::of(Scalar::I8), Narrowing::Refuse)?;
        let values = |plus| (0..COUNT as i64).map(|index| plus - index).collect::<Vec<_>>();
        for member in (0..3).filter(|_| me.rank == 0) {
            longs.put(member, 1, values(0))?;
            longs.accumulate(member, 1, AtomicOp::Sum, vec![5_i64; COUNT])?;
            let too_wide = longs.put(member, 1, [values(9), vec![i64::MAX]].concat()[1..].to_vec());
            assert!(matches!(too_wide.unwrap_err().error, Error::Refused(Refusal::DoesNotFit(_))));
            let old = longs.fetch(member, 2, AtomicOp::Max, vec![-9_i64; 2])?.wait()?;
            assert_eq!(old.into_vec::<i64>().unwrap(), [4, 3]);
            let got = longs.get(member, 1, vec![0_i64; COUNT])?.wait()?;
            assert_eq!(got.into_vec::<i64>().unwrap(), values(5));
            let misfit = bytes.get(member, 1, vec![0_i8; COUNT])?.wait().unwrap_err().error;
            assert!(matches!(misfit, Error::Access { cause: Failure::DoesNotFit, .. }));
        }
        let elements = values(5).into_iter().map(|value| [[0xee; 4], (value as i32).to_be_bytes()]);
        let expected: Vec<u8> =
            [[[0xee; 4]; 2]].into_iter().chain(elements).flatten().flatten().collect();
        assert!(window.free()?.to_vec() == expected);
        Ok(())
    })
}

#[test]
fn bad_accesses_fail_alike_near_and_far_with_the_target_untouched() -> Result<()> {
    run(&[Near, Near, Far], |me| {
        let options = WindowOptions::WRITE_ONLY.unit(4.try_into()?);
        let window = me.group().allocate(16, Placement::PageAligned, options)?;
        let add = |scalar| Access::Atomic(AtomicOp::Sum, scalar);
        for member in 0..3 {
            for (displacement, access, expected) in [
                (3, Access::Write, Failure::OutOfRange),
                (1 << 62, Access::Write, Failure::OutOfRange),
                (u64::MAX, add(Scalar::U8), Failure::OutOfRange),
                (1, add(Scalar::U64), Failure::Misaligned),
                (0, Access::Read, Failure::NoRight),
                (0, Access::Fetch(AtomicOp::Sum, Scalar::U64), Failure::NoRight),
            ] {
                let start = || window.access(member, displacement, access.clone(), vec![1_u8; 8]);
                let failed = start()?.wait().unwrap_err();
                assert_eq!(failed.buffer.unwrap().to_vec(), [1; 8]);
                window.flush(member)?;
                drop(start()?);
                for error in [failed.error, window.flush_all().unwrap_err()] {
                    let is_expected = |at, cause| (at, cause) == (member, expected);
                    assert!(
                        matches!(error, Error::Access { member, cause } if is_expected(member, cause)),
                        "{error}"
                    );
                }
            }
            for (access, buffer, complaint) in [
                (add(Scalar::U64), Memory::from(vec![1_u8; 7]), "not a whole number"),
                (Access::Atomic(AtomicOp::BitOr, Scalar::F32), vec![1_f32].into(), "not apply"),
                (Access::Read, "constant".into(), "read-only"),
            ] {
                let refused = window.access(member, 0, access, buffer).unwrap_err();
                assert!(refused.to_string().contains(complaint) && refused.buffer.is_some());
            }
        }
        assert!(matches!(window.shared_query(3), Err(Error::NoSuchMember { member: 3, size: 3 })));
        assert!(window.put(3, 0, "x").unwrap_err().buffer.is_some() && window.flush(3).is_err());
        let untyped = window.typed(&Layout::of(Scalar::U8), Narrowing::Refuse).map(drop);
        assert!(matches!(untyped, Err(Error::NoLayout { member: 0 })));
        assert_eq!(window.free()?.to_vec(), [0; 16]);
        Ok(())
    })
}

#[test]
fn the_endpoints_own_operations_on_a_window_are_counted_and_an_error_wakes_a_waiter() -> Result<()>
{
    run(&[Near, Far], |me| {
        let (endpoint, window) = (&me.endpoint, me.window(8)?);
        if let Some(target) = window.target(1)? {
            (0..3).try_for_each(|_| endpoint.inject(target.peer, b"note").map(drop))?;
            (0..2).try_for_each(|_| endpoint.inject_write(target, &[0; 8]).map(drop))?;
            endpoint.fetch(target, AtomicOp::Sum, Scalar::U64, vec![1_u64], 7)?;
            assert_eq!(endpoint.wait(PATIENCE)?.kind, Kind::Fetch);
            endpoint.flush(None, PATIENCE)?;
            std::thread::scope(|scope| {
                let waiter = scope.spawn(|| endpoint.wait(PATIENCE).unwrap().result);
                endpoint.inject_write(target.at(1), &[0; 8]).unwrap();
                assert_eq!(waiter.join().unwrap(), Err(Failure::OutOfRange));
            });
            let counters = *endpoint.lock().counters();
            let counts = [counters.sends, counters.writes, counters.reads];
            assert_eq!(counts.map(|count| (count.done, count.failed)), [(3, 0), (2, 1), (1, 0)]);
        }
        Ok(window.free().map(drop)?)
    })
}
