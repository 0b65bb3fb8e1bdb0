//! The protocols that requests can be in.

use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Protocol {
    Http,
    Http2,
    Postgres,
    Mysql,
    Redis,
    Tls,
    Unknown,
}

impl Protocol {
    /// Returns its name in reports.
    pub fn name(self) -> &'static str {
        match self {
            Self::Http => "http",
            Self::Http2 => "http2",
            Self::Postgres => "postgres",
            Self::Mysql => "mysql",
            Self::Redis => "redis",
            Self::Tls => "tls",
            Self::Unknown => "unknown",
        }
    }
}
