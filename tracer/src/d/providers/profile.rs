//! The `profile` provider: timers, with names such as `tick-5s` and `profile-997`.

use super::{Description, Hook, Part, Provider, Site};
use crate::d::options::period_ns;

const PERIODS_NS: std::ops::Range<u64> = 200_000..1 << 62;
const ARGUMENTS: [&str; 2] =
    ["__is_in_user_code ? 0UL : __instruction", "__is_in_user_code ? __instruction : 0UL"];

pub struct Profile;

impl Provider for Profile {
    fn sites_for(&self, description: &Description) -> Option<Vec<Site>> {
        let name = description.text(Part::Name);
        let (kind @ ("tick" | "profile"), time) = name.split_once('-')? else { return None };
        let period_ns = period_ns(time).filter(|period| PERIODS_NS.contains(period))?;
        let hook = Hook::Timer { period_ns, is_on_all_cpus: kind == "profile" };
        Some(vec![Site::new("profile", name, hook, &ARGUMENTS)])
    }
}
