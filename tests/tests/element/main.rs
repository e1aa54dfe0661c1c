//! Typed elements: layouts, conversion between unlike machines, and atomics.

mod atomic;
mod conversion;
mod layout;
mod model;
