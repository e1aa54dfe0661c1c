//! Endpoints with the storage and buffers of their users' choosing.

use std::rc::Rc;

use muslin_core::link::{MAX_DATAGRAM, MIN_DATAGRAM};
use muslin_core::{
    Buffer, Config, Kind, Selector, Static, Tables, Target, WindowOptions, static_tables,
};
use muslin_hosted::Heap;
use muslin_pipe::Joined;

use crate::support::{A, B, ROOMY, pattern, zeros};

type Slice = &'static mut [u8];

fn firmware() -> Joined<Static<Slice>> {
    type Memory = static_tables!(Slice, Config::FIRMWARE);
    Joined::new(&Config::FIRMWARE, MIN_DATAGRAM, || Box::leak(Box::new(Memory::new())).tables())
}

/// `len` bytes that start one past a multiple of 4096.
fn at_an_odd_address(len: usize) -> Slice {
    let memory = zeros(len + 4097).leak();
    let start = memory.as_ptr().align_offset(4096) + 1;
    &mut memory[start..][..len]
}

#[test]
fn static_tables_carry_messages_and_rma() {
    let (mut joined, bytes) = (firmware(), pattern(0, 50_000));
    let ([a, b], peer) = (&mut joined.ends, joined.peers[A]);
    let key = b.open_window(zeros(bytes.len()).leak(), WindowOptions::READ_WRITE).unwrap();
    b.receive(Selector::UNTAGGED, zeros(bytes.len()).leak(), 0).unwrap();
    a.write(Target::new(peer, key), bytes.clone().leak(), 0).unwrap();
    a.read(Target::new(peer, key), zeros(bytes.len()).leak(), 0).unwrap();
    a.send(peer, bytes.clone().leak(), 0).unwrap();
    joined.settle();
    for end in [A, A, A, B] {
        let done = joined.ends[end].next_completion().unwrap();
        assert_eq!(done.result, Ok(()));
        assert!(*done.buffer.unwrap() == *bytes, "{:?}", done.kind);
    }
}

#[test]
fn every_message_starts_at_an_aligned_address_however_it_came() {
    // Empty, short, in pieces, too long to keep early, and by rendezvous.
    const LENGTHS: [usize; 7] = [1, 13, 0, 64, 700, 3001, 20_001];
    for (alignment, early) in [8, 64, 4096].into_iter().flat_map(|a| [(a, false), (a, true)]) {
        let mut joined = firmware();
        for len in LENGTHS {
            joined.ends[A].send(joined.peers[A], pattern(len, len).leak(), 0).unwrap();
        }
        if early {
            joined.settle();
        }
        // Padding counts as used, so these messages fill the buffer to its last byte.
        let padded: usize = LENGTHS[..6].iter().map(|len| len.next_multiple_of(alignment)).sum();
        let buffer = at_an_odd_address(alignment - 1 + padded + LENGTHS[6]);
        let (mut expected, capacity) = (buffer.as_ptr().addr(), buffer.len());
        joined.ends[B].set_alignment(alignment).unwrap();
        joined.ends[B].receive_multi(Selector::UNTAGGED, buffer, 1, 0).unwrap();
        joined.settle();

        let receiver = &mut joined.ends[B];
        for len in LENGTHS {
            let done = receiver.next_completion().unwrap();
            let message = receiver.view(&done).unwrap();
            expected = expected.next_multiple_of(alignment);
            assert_eq!(message.as_ptr().addr(), expected, "{len} bytes, early: {early}");
            assert!(message == pattern(len, len), "{len} bytes, early: {early}");
            expected += len;
        }
        let released = receiver.next_completion().unwrap();
        assert_eq!((released.kind, released.len), (Kind::Released, capacity));
    }
}

/// A prime, so that an offset cut to 32 bits gives other bytes.
const PERIOD: usize = 65_521;

/// A buffer with no memory, which gives a repeating pattern and checks what it is given.
struct Endless {
    len: usize,
    pattern: Rc<[u8]>,
    checked: usize,
}

impl Buffer for Endless {
    fn len(&self) -> usize {
        self.len
    }

    fn address(&self) -> Option<usize> {
        None
    }

    fn read(&self, offset: usize, out: &mut [u8]) {
        out.copy_from_slice(&self.pattern[offset % PERIOD..][..out.len()]);
    }

    fn write(&mut self, offset: usize, bytes: &[u8]) {
        assert_eq!(offset, self.checked);
        assert!(*bytes == self.pattern[offset % PERIOD..][..bytes.len()], "at {offset}");
        self.checked += bytes.len();
    }
}

#[test]
fn a_message_of_over_four_gibibytes_arrives_whole() {
    let len = (4 << 30) + 123_456;
    let pattern: Rc<[u8]> = pattern(0, PERIOD).repeat(2).into();
    let endless = || Endless { len, pattern: Rc::clone(&pattern), checked: 0 };
    let mut joined =
        Joined::<Heap<Endless>>::new(&ROOMY, MAX_DATAGRAM, || Tables::allocate(&ROOMY).unwrap());
    joined.ends[A].send(joined.peers[A], endless(), 0).unwrap();
    joined.ends[B].receive(Selector::UNTAGGED, endless(), 0).unwrap();
    joined.settle();
    let [sent, received] = joined.ends.each_mut().map(|end| end.next_completion().unwrap());
    assert_eq!([(sent.result, sent.len), (received.result, received.len)], [(Ok(()), len); 2]);
    assert_eq!(received.buffer.unwrap().checked, len);
}
