//! The pages of copied stacks, while they wait for the unwinder.
//!
//! From one sample of a thread to the next, only the pages near the stack pointer change. Sharing the
//! others lets the queue hold the seconds of samples that come while a large file's table is read.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use tracer_ebpf::stack::{PAGE_BYTES, PageRecord, StackId};

use super::records::Queued;

/// With this many addresses known, those whose pages have been used up are forgotten.
const ADDRESSES_PER_SWEEP: usize = 8192;

pub struct Page {
    /// Boxed, so that a weak reference does not keep the bytes.
    pub bytes: Box<[u8; PAGE_BYTES]>,
    _queued: Queued,
}

/// A page as a part of one stack's copy.
pub struct Copied {
    pub id: StackId,
    pub address: u64,
    pub page: Arc<Page>,
}

/// The last page at each address. Processes can have the same addresses, which only costs sharing.
#[derive(Default)]
pub struct Pages(HashMap<u64, Weak<Page>>);

impl Pages {
    /// Takes a record, whose bytes count among `queued_bytes` unless the same ones do already.
    pub fn share(&mut self, record: &PageRecord, queued_bytes: &Arc<AtomicUsize>) -> Copied {
        let PageRecord { id, address, ref bytes, .. } = *record;
        let last = self.0.get(&address).and_then(Weak::upgrade);
        let page = last.filter(|last| *last.bytes == *bytes).unwrap_or_else(|| {
            let _queued = Queued::new(PAGE_BYTES, queued_bytes);
            let page = Arc::new(Page { bytes: Box::new(*bytes), _queued });
            let is_new = self.0.insert(address, Arc::downgrade(&page)).is_none();
            if is_new && self.0.len().is_multiple_of(ADDRESSES_PER_SWEEP) {
                self.0.retain(|_, page| page.strong_count() > 0);
            }
            page
        });
        Copied { id, address, page }
    }
}

#[test]
fn a_page_is_queued_once_until_it_changes_or_is_used_up() {
    use std::sync::atomic::Ordering::Relaxed;

    use zerocopy::FromZeros;

    let queued = Arc::default();
    let mut pages = Pages::default();
    let mut share = |byte| {
        pages.share(&PageRecord { bytes: [byte; PAGE_BYTES], ..FromZeros::new_zeroed() }, &queued)
    };
    let copies = [1, 1, 1, 2, 2].map(&mut share);
    assert_eq!(copies.each_ref().map(|copy| copy.page.bytes[0]), [1, 1, 1, 2, 2]);
    assert_eq!(queued.load(Relaxed), 2 * PAGE_BYTES);
    drop(copies);
    assert_eq!(queued.load(Relaxed), 0);
}
