//! The initiator's conversion between its own elements and a window's packed ones.

use super::cast::narrows;
use super::pass::{Form, Pass};
use super::{ByteOrder, Field, Layout, MAX_PACKED, Narrowing};
use crate::{Buffer, prefetch_after};

/// Why two layouts cannot be converted. Fields are numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[expect(missing_docs, reason = "each message shows what its fields mean")]
pub enum ConversionError {
    /// One has more fields than the other.
    #[error(
        "field {} has no counterpart: there are {local} fields here and {remote} in the window",
        local.min(remote)
    )]
    FieldCount { local: usize, remote: usize },
    /// Corresponding arrays differ in length.
    #[error("field {index} is {local} here and {remote} in the window: their lengths differ")]
    ArrayLength { index: usize, local: Field, remote: Field },
    /// An integer corresponds to a float.
    #[error(
        "field {index} is {local} here and {remote} in the window: integers and floats do not \
         convert"
    )]
    IntegerAndFloat { index: usize, local: Field, remote: Field },
    /// An `f64` corresponds to an `f32`, under [`Narrowing::Refuse`].
    #[error(
        "field {index} is {local} here and {remote} in the window: f64 to f32 loses precision; \
         ask for Narrowing::Lossy to round, or Narrowing::Exact to refuse values that would change"
    )]
    FloatNarrowing { index: usize, local: Field, remote: Field },
}

/// A value that its new type cannot hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[cfg_attr(feature = "defmt", derive(defmt::Format))]
#[error("the value in field {field} of element {element} does not fit its new type")]
pub struct DoesNotFit {
    /// The element's index in the local buffer.
    pub element: usize,
    /// The field's index in the layout.
    pub field: u8,
}

/// A pair of layouts, local and remote, whose elements convert to each other.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Conversion {
    local: Layout,
    remote: Layout,
    narrowing: Narrowing,
    /// Every field has the same type on both sides.
    same_types: bool,
    /// Local memory is a plain array of one scalar, and the packed form is too.
    uniform: bool,
    /// Some local value does not fit its remote type.
    put_narrows: bool,
    /// Some remote value does not fit its local type.
    get_narrows: bool,
}

/// Memory that lends no slice is converted through this many bytes of stack: on a host, a usual
/// datagram's worth.
const BLOCK: usize = if cfg!(target_os = "none") { MAX_PACKED } else { 6 * MAX_PACKED };

/// The elements that [`Conversion::check`] takes at once, so that they stay in the cache from one
/// field to the next.
const CHECK_STEP: usize = 2048;

impl Conversion {
    /// Pairs the fields of two layouts in order, or says which pair is impossible and why.
    pub fn new(
        local: Layout,
        remote: Layout,
        narrowing: Narrowing,
    ) -> Result<Self, ConversionError> {
        if local.field_count() != remote.field_count() {
            let (local, remote) = (local.field_count(), remote.field_count());
            return Err(ConversionError::FieldCount { local, remote });
        }
        let (mut same_types, mut uniform) = (true, local.is_dense());
        let (mut put_narrows, mut get_narrows, mut first_pair) = (false, false, None);
        for (index, (local, remote)) in local.fields().zip(remote.fields()).enumerate() {
            let (here, there) = (local.scalar, remote.scalar);
            if local.len != remote.len {
                return Err(ConversionError::ArrayLength { index, local, remote });
            }
            if here.is_float() != there.is_float() {
                return Err(ConversionError::IntegerAndFloat { index, local, remote });
            }
            if here.is_float() && here != there && narrowing == Narrowing::Refuse {
                return Err(ConversionError::FloatNarrowing { index, local, remote });
            }
            same_types &= here == there;
            uniform &= *first_pair.get_or_insert((here, there)) == (here, there);
            put_narrows |= narrows(here, there);
            get_narrows |= narrows(there, here);
        }
        Ok(Self { local, remote, narrowing, same_types, uniform, put_narrows, get_narrows })
    }

    /// The layout of the initiator's buffers.
    pub const fn local(&self) -> &Layout {
        &self.local
    }

    /// The layout of the window.
    pub const fn remote(&self) -> &Layout {
        &self.remote
    }

    /// Checks that every value in the first `count` elements of `buffer` fits its remote type, or
    /// names the first that does not. It reads nothing if every possible value fits.
    pub fn check(&self, buffer: &impl Buffer, count: usize) -> Result<(), DoesNotFit> {
        if !self.put_narrows {
            return Ok(());
        }
        let remote = Form::packed(&self.remote, self.remote.order());
        if let Some(memory) = buffer.bytes() {
            let pass = self.pass(Form::in_memory(&self.local), remote);
            return steps(count, CHECK_STEP).try_for_each(|(first, count)| {
                self.check_pass(&pass, tail(memory, pass.from.offset_of(first)), first, count)
            });
        }
        let (pass, mut block) = (self.pass(self.staged(), remote), [0; BLOCK]);
        self.blocks(count).try_for_each(|(first, count)| {
            let staged = head_mut(&mut block, pass.from.offset_of(count));
            self.local.gather(buffer, self.offset_of(first), staged);
            self.check_pass(&pass, staged, first, count)
        })
    }

    /// Fills `out` with whole packed elements of the remote types, in byte order `order`, made
    /// from the local elements from index `first` on. They must have passed [`check`](Self::check).
    #[inline(never)] // Its block would be on the stack under every other kind of record.
    pub fn pack(&self, buffer: &impl Buffer, first: usize, order: ByteOrder, out: &mut [u8]) {
        if self.same_types && order == self.local.order() {
            return self.local.gather(buffer, self.offset_of(first), out);
        }
        let remote = Form::packed(&self.remote, order);
        let count = out.len() / self.remote.packed_size();
        if let Some(memory) = buffer.bytes() {
            let pass = self.pass(Form::in_memory(&self.local), remote);
            let source = tail(memory, self.offset_of(first));
            prefetch_after(source.as_ptr(), self.offset_of(count), source.len());
            return pass.convert(source, count, out);
        }
        let (pass, mut block) = (self.pass(self.staged(), remote), [0; BLOCK]);
        for (done, count) in self.blocks(count) {
            let staged = head_mut(&mut block, pass.from.offset_of(count));
            self.local.gather(buffer, self.offset_of(first.saturating_add(done)), staged);
            pass.convert(staged, count, tail_mut(out, remote.offset_of(done)));
        }
    }

    /// Stores whole `packed` elements of the remote types, in byte order `order`, as the local
    /// elements from index `first` on. Local padding is not touched.
    ///
    /// If any value does not fit its local type, it stores nothing and names the first.
    pub fn unpack(
        &self,
        packed: &[u8],
        order: ByteOrder,
        buffer: &mut impl Buffer,
        first: usize,
    ) -> Result<(), DoesNotFit> {
        if self.same_types && order == self.local.order() {
            self.local.scatter(buffer, self.offset_of(first), packed);
            return Ok(());
        }
        let remote = Form::packed(&self.remote, order);
        let count = packed.len() / self.remote.packed_size();
        let pass = self.pass(remote, Form::in_memory(&self.local));
        if self.get_narrows {
            self.check_pass(&pass, packed, first, count)?;
        }
        if let Some(memory) = buffer.bytes_mut() {
            let room = tail_mut(memory, self.offset_of(first));
            prefetch_after(room.as_ptr(), self.offset_of(count), room.len());
            pass.convert(packed, count, room);
            return Ok(());
        }
        let (pass, mut block) = (self.pass(remote, self.staged()), [0; BLOCK]);
        for (done, count) in self.blocks(count) {
            let staged = head_mut(&mut block, pass.to.offset_of(count));
            pass.convert(tail(packed, remote.offset_of(done)), count, staged);
            self.local.scatter(buffer, self.offset_of(first.saturating_add(done)), staged);
        }
        Ok(())
    }

    fn pass<'a>(&self, from: Form<'a>, to: Form<'a>) -> Pass<'a> {
        Pass { from, to, uniform: self.uniform }
    }

    /// Checks the `count` elements in `source`, whose local indices start at `first`.
    fn check_pass(
        &self,
        pass: &Pass,
        source: &[u8],
        first: usize,
        count: usize,
    ) -> Result<(), DoesNotFit> {
        pass.first_misfit(source, count, self.narrowing).map_or(Ok(()), |(element, field)| {
            Err(DoesNotFit { element: first.saturating_add(element), field: field as u8 })
        })
    }

    fn offset_of(&self, index: usize) -> usize {
        Form::in_memory(&self.local).offset_of(index)
    }

    /// The form of local elements in a block on the stack.
    fn staged(&self) -> Form<'_> {
        Form::packed(&self.local, self.local.order())
    }

    fn blocks(&self, count: usize) -> impl Iterator<Item = (usize, usize)> {
        steps(count, BLOCK / self.local.packed_size())
    }
}

/// Cuts `0..count` into pieces of at most `step`, each as its start and length.
fn steps(count: usize, step: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..count).step_by(step.max(1)).map(move |start| (start, step.min(count - start)))
}

// Like a `Buffer`, these leave alone what lies past the end.

fn head_mut(bytes: &mut [u8], len: usize) -> &mut [u8] {
    bytes.get_mut(..len).unwrap_or_default()
}

fn tail(bytes: &[u8], offset: usize) -> &[u8] {
    bytes.get(offset..).unwrap_or_default()
}

fn tail_mut(bytes: &mut [u8], offset: usize) -> &mut [u8] {
    bytes.get_mut(offset..).unwrap_or_default()
}
