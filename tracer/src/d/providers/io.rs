//! The `io` provider: requests to block devices, and the waits for them.

use super::{Description, Part, Provider, Site};

const WAIT_ARGUMENTS: [&str; 3] = [
    "xlate<bufinfo_t *>((struct __request *)self->__latest.bio)",
    "xlate<devinfo_t *>(self->__latest.device)",
    "xlate<fileinfo_t *>(self->__latest.entry)",
];
/// Linux says that a thread waits for I/O, and not for which. So a wait counts only while the thread's
/// own latest request is under way.
const AWAITS_OWN: &str =
    "__task->in_iowait && __state[__task] & 3 && __is_under_way[self->__latest.bio]";
const WAIT_SUPPORT: &str = "
    io:::start {
        self->__latest.bio = (struct bio *)arg0;
        self->__latest.device = (struct block_device *)arg1;
        self->__latest.entry = (struct dentry *)arg2;
        self->__latest.block = args[0]->b_blkno;
        self->__latest.bytes = args[0]->b_bcount;
        self->__latest.flags = args[0]->b_flags;
        __is_under_way[(struct bio *)arg0] = 1;
    }
    io:::done { __is_under_way[(struct bio *)arg0] = 0; }
    io:::wait-start { self->__awaits_latest = 1; }
    io:::wait-done { self->__awaits_latest = 0; }";

pub struct Io;

impl Provider for Io {
    fn prelude(&self) -> &'static str {
        include_str!("io.d")
    }

    fn sites(&self) -> Vec<Site> {
        let on = |name, tracepoint, bio: &str| {
            let arguments = vec![
                format!("xlate<bufinfo_t *>((struct bio *){bio})"),
                format!("xlate<devinfo_t *>(((struct bio *){bio})->bi_bdev)"),
                format!("xlate<fileinfo_t *>(__entry_of[(struct bio *){bio}])"),
            ];
            Site { arguments, ..Site::portable("io", name, tracepoint, &[]) }
        };
        vec![
            on("start", "block_bio_queue", "__context(0)"),
            Site { next_item: Some("__next_bio"), ..on("done", "block_rq_complete", "__item") },
            on("done", "block_bio_complete", "__context(1)"),
        ]
    }

    fn sites_for(&self, description: &Description) -> Option<Vec<Site>> {
        let on = |name| Site {
            support: WAIT_SUPPORT,
            ..Site::portable("io", name, "sched_switch", &WAIT_ARGUMENTS)
        };
        let start = on("wait-start").when(AWAITS_OWN).first();
        let done = on("wait-done").of_task("__context(2)").when("self->__awaits_latest");
        let is_named = |site: &Site| {
            description.matches(Part::Provider, "io") && description.matches(Part::Name, &site.name)
        };
        // A wait has no `b_error`, which a clause on `io:::` may read.
        let is_whole_provider =
            description.text(Part::Provider) == "io" && description.text(Part::Name).is_empty();
        (!is_whole_provider).then(|| [start, done].into_iter().filter(is_named).collect())
    }
}
