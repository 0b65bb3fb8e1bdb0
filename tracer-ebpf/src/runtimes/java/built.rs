//! The stages of a compiled method's frame.

/// How much of its frame a compiled method has. On arm64, the return address is in the link
/// register until the frame pointer is saved.
#[derive(Clone, Copy, PartialEq)]
pub enum Built {
    Nothing,
    /// Only the frame pointer lies below the return address.
    SavedFp,
    /// It has its full size, but the frame pointer is not stored in it.
    AllButFp,
    All,
}
