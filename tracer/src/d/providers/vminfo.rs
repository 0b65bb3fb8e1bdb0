//! The `vminfo` provider: page faults and paging. `arg0` is the amount.

use super::Site;
use super::on_demand::OnDemand;
use super::sysinfo::statistic;

pub const PROVIDER: OnDemand =
    OnDemand { name: "vminfo", prelude: PRELUDE, sites, is_partial: true, takes_pid: false };

const PRELUDE: &str = "
    /* The low bit of the processor's code is set if the page is there, and only the access is wrong. */
    inline int __is_page_missing = !(__context(2) & 1);
    inline struct bio *__queued = (struct bio *)__context(0);
    /* A device that is built on others, as with LVM, passes on a clone. */
    inline int __is_original = !(__queued->bi_flags >> BIO_CLONED & 1);
    inline int __pages = (__queued->bi_iter.bi_size + 4095) / 4096;";

fn sites() -> Vec<Site> {
    let mut sites = ["page_fault_user", "page_fault_kernel"]
        .map(|tracepoint| {
            statistic("vminfo", "as_fault", tracepoint, "1").when("__is_page_missing")
        })
        .to_vec();
    for (direction, operation) in [("in", "REQ_OP_READ"), ("out", "REQ_OP_WRITE")] {
        for (kind, amount, test) in [
            ("pg", "1", "!= __DIRECT"),
            ("pgpg", "__pages", "!= __DIRECT"),
            ("fspg", "__pages", "== __CACHED"),
            ("anonpg", "__pages", "== __SWAPPED"),
        ] {
            let site =
                statistic("vminfo", &format!("{kind}{direction}"), "block_bio_queue", amount);
            sites.push(site.when(format!(
                "(__queued->bi_opf & 0xff) == {operation} && __is_original && __memory_of[__queued] {test}"
            )));
        }
    }
    sites
}
