//! The services of the drill: nginx before a Python shop, which uses Postgres and Redis.

use std::fs;

use anyhow::{Context, Result};

use super::site::{Process, Site};
use crate::shell::root;

/// The traffic's end, should nothing else stop it.
const LONGEST_SECONDS: u32 = 900;
/// Each client's page, and its requests a second. The quotes keep the shop busy enough for a profile
/// at the preset's rate to have some dozens of samples in a window.
const TRAFFIC: [(&str, u32); 5] =
    [("cart", 10), ("quote", 30), ("checkout", 4), ("pay", 5), ("pay", 5)];

pub const REDIS: &str = "serve redis";
/// It passes everything on to the port `$SHOP`.
pub const NGINX: &str = r#"serve nginx "location / { proxy_pass http://127.0.0.1:$SHOP; }""#;

/// Starts the shop's first release, on the ports `$REDIS` and `$POSTGRES`.
pub fn serve_shop(site: &mut Site, name: &str, prefix: &str) -> Result<(Process, u16)> {
    let release = root().join("tests/drill/releases/1/pricing.py");
    fs::copy(release, site.folder(name)?.join("pricing.py"))?;
    // The timeout is how long a deadlocked worker outlives a restart. Its heartbeat is a file,
    // which must not be on the slow disk.
    let options = r#"--threads 8 --timeout 3 --graceful-timeout 1 --worker-tmp-dir /dev/shm \
        --pythonpath "$DRILL""#;
    let (mut shop, port) =
        site.serve(name, &format!("{prefix} serve gunicorn {options} shop:application"))?;
    shop.wait_for_page(port, "/cart/1")?;
    Ok((shop, port))
}

pub struct Stack {
    traffic: Process,
    /// Clients come before their servers, which is the order in which they are ended.
    services: [(&'static str, Process); 4],
}

impl Stack {
    /// Starts the services and their traffic, and sets the variables that `incident.sh` reads.
    pub fn start(site: &mut Site) -> Result<Self> {
        // A service that could move to another CPU would escape its neighbour.
        let (first_cpu, last_cpu) = first_and_last_cpu()?;
        site.set("REDIS_CPU", first_cpu);
        site.set("SHOP_CPU", last_cpu);

        let (mut postgres, port) = site.serve("postgres", r#"serve postgres "$DRILL/shop.sql""#)?;
        site.set("POSTGRES", port.to_string());
        let (redis, port) = site.serve("redis", &format!("taskset -c $REDIS_CPU {REDIS}"))?;
        site.set("REDIS", port.to_string());
        site.set("REDIS_PID", redis.pid().to_string());
        let (shop, port) = serve_shop(site, "shop", "taskset -c $SHOP_CPU")?;
        site.set("SHOP", port.to_string());
        site.set("SHOP_PID", shop.pid().to_string());
        site.set("SHOP_FOLDER", site.folder("shop")?);
        let (nginx, port) = site.serve("nginx", NGINX)?;
        site.set("NGINX", port.to_string());
        // Postgres listens before it takes queries.
        postgres.wait_for_page(port, "/checkout/1")?;

        let clients = TRAFFIC.map(|(page, rate)| format!("{port}:{rate}:/{page}/{{n}}")).join(" ");
        let line = format!(r#"python3 "$DRILL/traffic.py" {LONGEST_SECONDS} {clients}"#);
        let traffic = site.start("traffic", &line)?;
        let services = [("nginx", nginx), ("shop", shop), ("redis", redis), ("postgres", postgres)];
        Ok(Self { traffic, services })
    }

    /// Returns the daemon's configuration of a group for each service.
    pub fn groups(&self) -> String {
        self.services.iter().map(|(_, service)| service.as_group()).collect()
    }

    pub fn pids(&self, groups: &[&str]) -> Vec<String> {
        let chosen = self.services.iter().filter(|(name, _)| groups.contains(name));
        chosen.map(|(_, service)| service.pid().to_string()).collect()
    }

    pub fn check_alive(&mut self) -> Result<()> {
        self.traffic.check_alive()?;
        self.services.iter_mut().try_for_each(|(_, service)| service.check_alive())
    }
}

/// Returns those of the CPUs that this process may use.
fn first_and_last_cpu() -> Result<(String, String)> {
    let status = fs::read_to_string("/proc/self/status")?;
    let list = status.lines().find_map(|line| line.strip_prefix("Cpus_allowed_list:"));
    let cpus: Vec<_> = list.context("no list of CPUs")?.trim().split([',', '-']).collect();
    Ok((cpus[0].into(), cpus[cpus.len() - 1].into()))
}
