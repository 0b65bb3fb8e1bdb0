//! The pages of copied stacks, while they wait for the unwinder.
//!
//! From one sample of a thread to the next, only the pages near the stack pointer change. Sharing the
//! others lets the queue hold the seconds of samples that come while a large file's table is read.

use std::sync::{Arc, Weak};

use foldhash::HashMap;
use tracer_ebpf::stack::{PAGE_BYTES, PageRecord, StackId};

/// With this many addresses known, those whose pages have been used up are forgotten.
const ADDRESSES_PER_SWEEP: usize = 8192;

/// It is boxed, so that a weak reference does not keep the bytes.
pub type Page = Box<[u8; PAGE_BYTES]>;

/// A page as a part of one stack's copy.
pub struct Copied {
    pub id: StackId,
    pub address: u64,
    pub page: Arc<Page>,
}

/// The pages of one reading of the ring.
#[derive(Default)]
pub struct Batch {
    pub pages: Vec<Copied>,
    /// The memory that it has taken, without the pages that it shares with earlier ones.
    pub bytes: usize,
}

/// The last page at each address. Processes can have the same addresses, which only costs sharing.
#[derive(Default)]
pub struct Pages(HashMap<u64, Weak<Page>>);

impl Pages {
    /// Adds the page of a record to a batch.
    pub fn add(&mut self, record: &PageRecord, batch: &mut Batch) {
        let PageRecord { id, address, ref bytes, .. } = *record;
        let last = self.0.get(&address).and_then(Weak::upgrade);
        let page = last.filter(|last| ***last == *bytes).unwrap_or_else(|| {
            batch.bytes += PAGE_BYTES;
            let page = Arc::new(Box::new(*bytes));
            let is_new = self.0.insert(address, Arc::downgrade(&page)).is_none();
            if is_new && self.0.len().is_multiple_of(ADDRESSES_PER_SWEEP) {
                self.0.retain(|_, page| page.strong_count() > 0);
            }
            page
        });
        batch.bytes += size_of::<Copied>();
        batch.pages.push(Copied { id, address, page });
    }
}

#[test]
fn a_page_is_queued_once_until_it_changes_or_is_used_up() {
    use zerocopy::FromZeros;

    let mut pages = Pages::default();
    let mut new_pages = |bytes: &[u8]| {
        let mut batch = Batch::default();
        for byte in bytes {
            let record = PageRecord { bytes: [*byte; PAGE_BYTES], ..FromZeros::new_zeroed() };
            pages.add(&record, &mut batch);
        }
        assert_eq!(Vec::from_iter(batch.pages.iter().map(|copy| copy.page[0])), bytes);
        batch.bytes / PAGE_BYTES
    };
    assert_eq!(new_pages(&[1, 1, 1, 2, 2]), 2);
    assert_eq!(new_pages(&[2]), 1);
}
