//! The `io` provider: requests to block devices.

use super::{Provider, Site};

pub struct Io;

impl Provider for Io {
    fn prelude(&self) -> &'static str {
        include_str!("io.d")
    }

    fn sites(&self) -> Vec<Site> {
        let on = |name, tracepoint, bio: &str| {
            let arguments = ["bufinfo_t", "devinfo_t", "fileinfo_t"]
                .map(|type_name| format!("xlate<{type_name} *>((struct bio *){bio})"));
            Site { arguments: arguments.into(), ..Site::portable("io", name, tracepoint, &[]) }
        };
        vec![
            on("start", "block_bio_queue", "__context(0)"),
            Site { next_item: Some("__next_bio"), ..on("done", "block_rq_complete", "__item") },
            on("done", "block_bio_complete", "__context(1)"),
        ]
    }
}
