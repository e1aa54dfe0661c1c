//! The initiator's conversion between its own elements and a window's packed ones.

use super::cast::{Cast, narrows};
use super::{ByteOrder, Field, Layout, MAX_PACKED, Narrowing};
use crate::Buffer;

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

/// Stack space for converting memory that lends no slice. It holds any one field.
type Block = [u8; 2 * MAX_PACKED];

/// Scalars of one type that are adjacent both in local memory and in the packed form.
struct Run {
    /// Where they are in the local buffer.
    local: Field,
    /// Where they are among the packed elements.
    packed: Field,
}

impl Conversion {
    /// Pairs the fields of two layouts in order, or says which pair is impossible and why.
    pub fn new(
        local: Layout,
        remote: Layout,
        narrowing: Narrowing,
    ) -> Result<Self, ConversionError> {
        if local.fields().len() != remote.fields().len() {
            let (local, remote) = (local.fields().len(), remote.fields().len());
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
        let mut block = None;
        self.for_each_run(0, count, buffer.bytes().is_some(), |run| {
            let cast = self.outward(run, self.remote.order());
            cast.first_misfit(view(buffer, run.local, &mut block), self.narrowing)
        })
    }

    /// Fills `out` with whole packed elements of the remote types, in byte order `order`, made
    /// from the local elements from index `first` on. They must have passed [`check`](Self::check).
    pub fn pack(&self, buffer: &impl Buffer, first: usize, order: ByteOrder, out: &mut [u8]) {
        if self.same_types && order == self.local.order() {
            return self.local.gather(buffer, first.saturating_mul(self.local.stride()), out);
        }
        let (count, mut block) = (out.len() / self.remote.packed_size(), None);
        // Only a visit can report a misfit, and this one never does.
        let _ = self.for_each_run(first, count, buffer.bytes().is_some(), |run| {
            let source = view(buffer, run.local, &mut block);
            self.outward(run, order).convert(source, part_mut(out, run.packed));
            None
        });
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
            self.local.scatter(buffer, first.saturating_mul(self.local.stride()), packed);
            return Ok(());
        }
        let (count, mut block) = (packed.len() / self.remote.packed_size(), None::<Block>);
        if self.get_narrows {
            self.for_each_run(first, count, true, |run| {
                self.inward(run, order).first_misfit(part(packed, run.packed), self.narrowing)
            })?;
        }
        self.for_each_run(first, count, buffer.bytes_mut().is_some(), |run| {
            let (cast, source) = (self.inward(run, order), part(packed, run.packed));
            if let Some(memory) = buffer.bytes_mut() {
                cast.convert(source, part_mut(memory, run.local));
            } else {
                let staged = stage(&mut block, run.local);
                cast.convert(source, staged);
                buffer.write(run.local.offset, staged);
            }
            None
        })
    }

    fn outward(&self, run: &Run, to_order: ByteOrder) -> Cast {
        let (from, to) = (run.local.scalar, run.packed.scalar);
        Cast { from, from_order: self.local.order(), to, to_order }
    }

    fn inward(&self, run: &Run, from_order: ByteOrder) -> Cast {
        let (from, to) = (run.packed.scalar, run.local.scalar);
        Cast { from, from_order, to, to_order: self.local.order() }
    }

    /// Visits `count` elements from index `first`, in order, until `visit` returns the index of a
    /// scalar in its run that does not fit. Unless `in_place`, every run fits a [`Block`].
    #[inline]
    fn for_each_run(
        &self,
        first: usize,
        count: usize,
        in_place: bool,
        mut visit: impl FnMut(&Run) -> Option<usize>,
    ) -> Result<(), DoesNotFit> {
        // A uniform array is walked as though its first field filled many elements.
        let (step, fields) = match (self.uniform, in_place) {
            (true, true) => (count, 1),
            (true, false) => (size_of::<Block>() / self.local.packed_size(), 1),
            (false, _) => (1, usize::MAX),
        };
        let per_element: usize = self.local.fields().map(|field| field.len).sum();
        let (mut done, mut packed_offset) = (0, 0_usize);
        while done < count {
            let (element, step) = (first.saturating_add(done), step.min(count - done));
            let start = element.saturating_mul(self.local.stride());
            let mut scalars_before = 0;
            for (local, remote) in self.local.fields().zip(self.remote.fields()).take(fields) {
                let len = if self.uniform { step.saturating_mul(per_element) } else { local.len };
                let run = Run {
                    local: Field::array(local.scalar, start.saturating_add(local.offset), len),
                    packed: Field::array(remote.scalar, packed_offset, len),
                };
                if let Some(index) = visit(&run) {
                    return Err(self.locate(element, scalars_before + index, per_element));
                }
                scalars_before += len;
                packed_offset = packed_offset.saturating_add(run.packed.size());
            }
            done += step;
        }
        Ok(())
    }

    /// Names the value that is `scalars` after the start of `element`.
    #[cold]
    fn locate(&self, element: usize, scalars: usize, per_element: usize) -> DoesNotFit {
        let per_element = per_element.max(1);
        let mut end = 0;
        let before = self.local.fields().take_while(|field| {
            end += field.len;
            end <= scalars % per_element
        });
        let field = before.count() as u8;
        DoesNotFit { element: element.saturating_add(scalars / per_element), field }
    }
}

/// The bytes of `run`: in place if `buffer` lends them, or else copied to `block`.
#[inline]
fn view<'a>(buffer: &'a impl Buffer, run: Field, block: &'a mut Option<Block>) -> &'a [u8] {
    if let Some(memory) = buffer.bytes() {
        return part(memory, run);
    }
    let staged = stage(block, run);
    buffer.read(run.offset, staged);
    staged
}

/// Room for `run` in `block`, which costs nothing until it is first needed.
#[inline]
fn stage(block: &mut Option<Block>, run: Field) -> &mut [u8] {
    part_mut(block.get_or_insert([0; _]), Field { offset: 0, ..run })
}

/// As much of `run` as lies within `bytes`, which is how a [`Buffer`] treats its end.
#[inline]
fn part(bytes: &[u8], run: Field) -> &[u8] {
    let rest = bytes.get(run.offset..).unwrap_or_default();
    rest.get(..run.size()).unwrap_or(rest)
}

#[inline]
fn part_mut(bytes: &mut [u8], run: Field) -> &mut [u8] {
    let rest = bytes.get_mut(run.offset..).unwrap_or_default();
    let len = run.size().min(rest.len());
    rest.get_mut(..len).unwrap_or_default()
}
