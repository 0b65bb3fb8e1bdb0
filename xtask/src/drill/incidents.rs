//! The seven incidents, and what must be known of each afterwards. `tests/drill/incident.sh` plants
//! them.

use super::prometheus::Rise;

pub struct Incident {
    pub name: &'static str,
    /// The groups that `tracer history` is asked about.
    pub groups: &'static [&'static str],
    pub cause: Cause,
    /// The answer must have one of these names of a function, or of a process.
    pub culprits: &'static [&'static str],
    pub rise: Rise,
}

pub enum Cause {
    /// The diagnosis must have this keyword.
    Diagnosed(&'static str),
    /// Beside the calm, the CPU profile must have grown, and most of all in the culprit.
    MoreCpu,
}

pub const ALL: [Incident; 7] = [
    Incident {
        name: "lock",
        groups: &["shop", "postgres"],
        cause: Cause::Diagnosed("lock"),
        culprits: &["reserve_stock"],
        // All that the shop's own threads do is wait for a reply.
        rise: Rise {
            selector: r#"tracer_held_up_seconds_total{group="shop",cause=~"lock|network"}"#,
            least: 0.5,
            factor: 3.0,
        },
    },
    Incident {
        name: "disk",
        groups: &["shop"],
        cause: Cause::Diagnosed("disk"),
        culprits: &["append_journal"],
        rise: Rise {
            selector: r#"tracer_held_up_seconds_total{group="shop",cause="disk"}"#,
            least: 0.02,
            factor: 3.0,
        },
    },
    Incident {
        name: "deploy",
        groups: &["shop"],
        cause: Cause::MoreCpu,
        culprits: &["match_coupons"],
        rise: Rise {
            selector: r#"tracer_cpu_seconds_total{group="shop"}"#,
            least: 0.02,
            factor: 1.5,
        },
    },
    Incident {
        name: "deadlock",
        groups: &["shop"],
        cause: Cause::Diagnosed("lock"),
        culprits: &["move_stock", "audit_stock"],
        rise: Rise { selector: r#"tracer_stalled_threads{group="shop"}"#, least: 2.0, factor: 2.0 },
    },
    Incident {
        name: "growth",
        groups: &["shop"],
        cause: Cause::Diagnosed("memory"),
        culprits: &["remember_preview"],
        rise: Rise { selector: r#"tracer_resident_bytes{group="shop"}"#, least: 1e9, factor: 3.0 },
    },
    Incident {
        name: "neighbour",
        groups: &["shop"],
        cause: Cause::Diagnosed("runnable"),
        culprits: &["xz"],
        rise: Rise {
            selector: r#"tracer_behind_seconds_total{group="shop",by="other"}"#,
            least: 0.2,
            factor: 3.0,
        },
    },
    Incident {
        name: "starvation",
        groups: &["redis"],
        cause: Cause::Diagnosed("runnable"),
        culprits: &["sha256sum"],
        rise: Rise {
            selector: r#"tracer_runnable_seconds_total{group="redis"}"#,
            least: 0.5,
            factor: 3.0,
        },
    },
];
