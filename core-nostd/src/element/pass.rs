//! A pass over an array of elements, cut into runs of one scalar type for the inner loops.

use core::num::NonZeroUsize;

use super::cast::Cast;
use super::{ByteOrder, Field, Layout, Narrowing};

/// An array field at least this long is a run by itself, worth a vector loop. Each scalar of a
/// shorter one makes a run with the same scalar of the other elements.
const LONG_ARRAY: usize = 16;

/// How elements lie in a slice: as their layout says, or packed.
#[derive(Clone, Copy)]
pub(super) struct Form<'a> {
    layout: &'a Layout,
    order: ByteOrder,
    packed: bool,
}

impl<'a> Form<'a> {
    pub fn in_memory(layout: &'a Layout) -> Self {
        Self { layout, order: layout.order(), packed: false }
    }

    pub fn packed(layout: &'a Layout, order: ByteOrder) -> Self {
        Self { layout, order, packed: true }
    }

    fn stride(self) -> NonZeroUsize {
        if self.packed { self.layout.packed_size() } else { self.layout.nonzero_stride() }
    }

    /// The offset of the element at `index`. If that overflows, it is past any slice.
    pub fn offset_of(self, index: usize) -> usize {
        index.saturating_mul(self.stride().get())
    }

    fn fields(self) -> impl Iterator<Item = Field> {
        let mut end = 0;
        self.layout.fields().map(move |field| {
            end += field.size();
            if self.packed { Field { offset: end - field.size(), ..field } } else { field }
        })
    }
}

/// A conversion from one form to another. Its loops stop at the ends of their slices.
pub(super) struct Pass<'a> {
    pub from: Form<'a>,
    pub to: Form<'a>,
    /// Both forms are plain arrays of one scalar.
    pub uniform: bool,
}

/// Scalars for one call of an inner loop, as the byte offset and length that they span.
#[derive(Clone, Copy)]
struct Run {
    offset: usize,
    len: usize,
}

impl Pass<'_> {
    /// The element and field of the first value that does not fit, in `count` elements.
    #[inline]
    pub fn first_misfit(
        &self,
        source: &[u8],
        count: usize,
        narrowing: Narrowing,
    ) -> Option<(usize, usize)> {
        let mut all_fit = true;
        self.for_each_run(count, |cast, run, _| all_fit &= cast.all_fit(run.of(source), narrowing));
        if all_fit { None } else { self.locate(source, count, narrowing) }
    }

    #[cold]
    fn locate(&self, source: &[u8], count: usize, narrowing: Narrowing) -> Option<(usize, usize)> {
        (0..count).find_map(|element| {
            let field = self.fields().position(|(cast, from, _)| {
                !cast.all_fit(Run::field(self.from, element, from).of(source), narrowing)
            });
            Some((element, field?))
        })
    }

    /// Converts `count` elements, which must fit, and writes no padding.
    #[inline]
    pub fn convert(&self, source: &[u8], count: usize, out: &mut [u8]) {
        self.for_each_run(count, |cast, from, to| cast.convert(from.of(source), to.of_mut(out)));
    }

    #[inline]
    fn fields(&self) -> impl Iterator<Item = (Cast, Field, Field)> {
        let (from_order, to_order) = (self.from.order, self.to.order);
        self.from.fields().zip(self.to.fields()).map(move |(from, to)| {
            let cast =
                Cast { from: from.scalar, from_order, to: to.scalar, to_order, strides: None };
            (cast, from, to)
        })
    }

    #[inline]
    fn for_each_run(&self, count: usize, mut visit: impl FnMut(&Cast, Run, Run)) {
        let rest =
            |form: Form, offset| Run { offset, len: form.offset_of(count).saturating_sub(offset) };
        for (cast, from, to) in self.fields() {
            if self.uniform {
                return visit(&cast, rest(self.from, 0), rest(self.to, 0));
            }
            if from.len >= LONG_ARRAY {
                for element in 0..count {
                    visit(
                        &cast,
                        Run::field(self.from, element, from),
                        Run::field(self.to, element, to),
                    );
                }
                continue;
            }
            let cast = Cast { strides: Some((self.from.stride(), self.to.stride())), ..cast };
            for index in 0..from.len {
                let column =
                    |form, field: Field| rest(form, field.offset + index * field.scalar.size());
                visit(&cast, column(self.from, from), column(self.to, to));
            }
        }
    }
}

impl Run {
    #[inline]
    fn field(form: Form, element: usize, field: Field) -> Self {
        Self { offset: form.offset_of(element).saturating_add(field.offset), len: field.size() }
    }

    #[inline]
    fn of(self, bytes: &[u8]) -> &[u8] {
        let rest = bytes.get(self.offset..).unwrap_or_default();
        rest.get(..self.len).unwrap_or(rest)
    }

    #[inline]
    fn of_mut(self, bytes: &mut [u8]) -> &mut [u8] {
        let rest = bytes.get_mut(self.offset..).unwrap_or_default();
        let len = self.len.min(rest.len());
        rest.get_mut(..len).unwrap_or_default()
    }
}
