//! What each member does. Member 0 works on member 1, which waits in a collective call.

use std::collections::VecDeque;
use std::fs;
use std::hint::black_box;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muslin_hosted::element::{AtomicOp, Layout, Narrowing, Scalar};
use muslin_hosted::group::{Placement, Typed};
use muslin_hosted::{Buffer, Endpoint, Memory, Pool, WindowOptions};

use super::Figures;
use crate::FOREIGN;
use crate::timing::{median, processor_time};

type Group<'e> = muslin_hosted::group::Group<&'e Endpoint>;
type Window<'e> = muslin_hosted::group::Window<&'e Endpoint>;

const MIB: usize = 1 << 20;
const BYTES: WindowOptions = WindowOptions::READ_WRITE;

/// Contenders take this many short turns, so that drift in the machine touches all alike.
const TURNS: usize = 7;
const TURN: Duration = Duration::from_millis(20);

/// Rates of puts of 1 MiB on the wire, and what a far longer one adds to the peak memory.
pub fn typed(group: &Group) -> Result<Figures> {
    const LONG: usize = 32 * MIB;
    let (short, long) = (Layout::of(Scalar::I32), Layout::of(Scalar::I64));
    let cases = [
        ("plain", long.clone(), long.clone()),
        ("swap", long.clone(), long.clone().with_order(FOREIGN)),
        ("narrow", long.clone(), short.clone()),
        ("widen", short, long),
    ];
    let windows = cases.iter().map(|(_, _, remote)| {
        Ok(group.create(vec![0xee_u8; LONG * group.rank()], BYTES.layout(remote.clone()))?)
    });
    let windows = windows.collect::<Result<Vec<Window>>>()?;
    // Sevens, as many as make `len` bytes on the wire.
    let source = |case: usize, len: usize| -> Memory {
        let (_, local, remote) = &cases[case];
        match (local.stride(), len / remote.stride()) {
            (4, count) => vec![7_i32; count].into(),
            (_, count) => vec![7_i64; count].into(),
        }
    };
    let view = |case: usize| windows[case].typed(&cases[case].1, Narrowing::Refuse);

    let mut figures = Figures::new();
    if group.rank() == 0 {
        let mut rates = [const { Vec::new() }; 4];
        for case in (0..4).cycle().take(4 * TURNS) {
            rates[case].push(stream(&view(case)?, [(); 4].map(|()| source(case, MIB)))?);
        }
        let named = cases.iter().zip(rates);
        figures
            .extend(named.map(|((name, ..), rates)| (format!("{name}_mb_per_s"), median(rates))));
    }
    let mut growth_kib = 0.0_f64;
    for (case, window) in windows.iter().enumerate().skip(1) {
        let sent = source(case, LONG * (1 - group.rank()));
        window.barrier()?;
        // This resets the peak to what is in use now.
        fs::write("/proc/self/clear_refs", "5")?;
        let before = peak_kib()?;
        window.barrier()?;
        let sent = view(case)?.put(1, 0, sent)?.wait()?;
        window.barrier()?;
        growth_kib = growth_kib.max(peak_kib()? - before);
        let got = view(case)?.get(1, 0, vec![0_u8; sent.len()])?.wait()?;
        ensure!(got.to_vec() == sent.to_vec(), "the window does not hold what was put");
    }
    figures.insert("peak_growth_kib".into(), growth_kib);
    windows.into_iter().try_for_each(|window| window.free().map(drop))?;
    Ok(figures)
}

/// Keeps all of `buffers` in flight for a turn, and returns the MB/s on the wire.
fn stream(window: &Typed<&Endpoint>, buffers: [Memory; 4]) -> Result<f64> {
    let (start, mut puts) = (Instant::now(), 0);
    let flying = buffers.into_iter().map(|buffer| window.put(1, 0, buffer));
    let mut flying = flying.collect::<Result<VecDeque<_>, _>>()?;
    while let Some(oldest) = flying.pop_front() {
        let buffer = oldest.wait()?;
        puts += 1;
        if start.elapsed() < 2 * TURN {
            flying.push_back(window.put(1, 0, buffer)?);
        }
    }
    Ok((puts * MIB) as f64 / 1e6 / start.elapsed().as_secs_f64())
}

/// The time of whole operations on a mapped member, beside those on one with private memory.
pub fn mapped(group: &Group) -> Result<Figures> {
    let near = group.allocate(MIB, Placement::PageAligned, BYTES)?;
    let far = group.create(vec![0_u64], BYTES)?;
    let mut figures = Figures::new();
    if group.rank() == 0 {
        let segment = near.shared_query(1)?.memory;
        ensure!(segment.len() == MIB, "member 1 is not mapped");
        let (mut source, mut copy) = (Some(Memory::from(vec![1_u8; MIB])), vec![2_u8; MIB]);
        let original = vec![1_u8; MIB];
        let put = |window: &Window| {
            window.inject(1, 0, black_box(&[1; 8]))?;
            Ok(window.flush(1)?)
        };
        let add = |window: &Window| {
            Ok(window.fetch_value(1, 0, AtomicOp::Sum, black_box(1_u64)).map(drop)?)
        };
        let mut turns = [const { Vec::new() }; 6];
        for _ in 0..TURNS {
            let turn = [
                nanos_each(1000, || put(&near))?,
                nanos_each(10, || put(&far))?,
                nanos_each(1000, || add(&near))?,
                nanos_each(10, || add(&far))?,
                1e3 * MIB as f64
                    / nanos_each(4, || {
                        source =
                            Some(near.put(1, 0, source.take().context("it came back")?)?.wait()?);
                        Ok(())
                    })?,
                1e3 * MIB as f64
                    / nanos_each(4, || {
                        black_box(&mut copy).copy_from_slice(black_box(&original));
                        Ok(())
                    })?,
            ];
            turns.iter_mut().zip(turn).for_each(|(values, value)| values.push(value));
        }
        ensure!(segment.to_vec() == original, "the window does not hold what was put");
        let names = [
            "mapped_put_ns",
            "udp_put_ns",
            "mapped_add_ns",
            "udp_add_ns",
            "mapped_mb_per_s",
            "memcpy_mb_per_s",
        ];
        figures.extend(names.map(String::from).into_iter().zip(turns.map(median)));
    }
    near.free()?;
    far.free()?;
    Ok(figures)
}

/// Table slots, and set-up time by the clock and on this member's processor. With fewer cores than
/// members, the first includes the others' work.
pub fn setup(group: &Group, endpoint: &Endpoint) -> Result<Figures> {
    let (mut elapsed_us, mut used_us, mut slots) = (Vec::new(), Vec::new(), 0);
    for _ in 0..3 * TURNS {
        let vacant = endpoint.lock().vacant(Pool::Windows);
        let (start, used_before) = (Instant::now(), processor_time());
        let window = group.allocate(4096, Placement::Contiguous, BYTES)?;
        elapsed_us.push(start.elapsed().as_secs_f64() * 1e6);
        used_us.push((processor_time() - used_before).as_secs_f64() * 1e6);
        slots = slots.max(vacant - endpoint.lock().vacant(Pool::Windows));
        for member in 0..group.size() {
            ensure!(
                !window.shared_query(member)?.memory.is_empty(),
                "member {member} is not mapped"
            );
        }
        window.free()?;
    }
    let figures = [
        ("slots", slots as f64),
        ("setup_us", median(elapsed_us)),
        ("setup_cpu_us", median(used_us)),
    ];
    Ok(figures.map(|(name, value)| (format!("{name}_{}", group.size()), value)).into())
}

/// Repeats `work` for a turn, looking at the clock after each `batch`.
fn nanos_each(batch: u32, mut work: impl FnMut() -> Result<()>) -> Result<f64> {
    let (start, mut done) = (Instant::now(), 0);
    while start.elapsed() < TURN {
        (0..batch).try_for_each(|_| work())?;
        done += batch;
    }
    Ok(start.elapsed().as_nanos() as f64 / f64::from(done))
}

fn peak_kib() -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.strip_suffix("kB"));
    Ok(peak.context("the kernel reports no peak memory")?.trim().parse()?)
}
