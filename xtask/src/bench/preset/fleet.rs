//! Fifty small real services, each with a few requests a second.

use anyhow::Result;

use crate::drill::site::{Process, Site};
use crate::drill::stack::{NGINX, REDIS, serve_shop};
use crate::shell::root;

/// Each is three services: nginx, the drill's shop under gunicorn, and Redis.
const STACKS: usize = 14;
/// There are this many of Python's own web server, and as many of Node's.
const LONERS: usize = 4;
pub const SIZE: usize = 3 * STACKS + 2 * LONERS;

pub struct Fleet {
    traffic: Process,
    services: Vec<Process>,
    _site: Site,
}

impl Fleet {
    /// The traffic ends by itself after `seconds`.
    pub fn start(seconds: u64) -> Result<Self> {
        let mut site = Site::new()?;
        site.set("SERVICES", root().join("tests/services"));
        let mut services = Vec::new();
        let mut clients = Vec::new();
        for number in 0..STACKS {
            let (redis, port) = site.serve(&format!("redis-{number}"), REDIS)?;
            site.set("REDIS", port.to_string());
            let (shop, port) = serve_shop(&mut site, &format!("shop-{number}"), "")?;
            site.set("SHOP", port.to_string());
            let (mut nginx, port) = site.serve(&format!("nginx-{number}"), NGINX)?;
            nginx.wait_for_page(port, "/quote/1")?;
            clients.extend([format!("{port}:2:/cart/{{n}}"), format!("{port}:1:/quote/{{n}}")]);
            services.extend([nginx, shop, redis]);
        }
        for number in 0..LONERS {
            for (kind, line, path) in [
                ("files", r#"python3 -m http.server -b 127.0.0.1 -d "$SERVICES" $PORT"#, "/"),
                ("node", r#"sh "$SERVICES/serve.sh" node $PORT"#, "/nap?2"),
            ] {
                let (mut service, port) = site.serve(&format!("{kind}-{number}"), line)?;
                service.wait_for_page(port, path)?;
                clients.push(format!("{port}:3:{path}"));
                services.push(service);
            }
        }
        let line = format!(r#"python3 "$DRILL/traffic.py" {seconds} '{}'"#, clients.join("' '"));
        Ok(Self { traffic: site.start("traffic", &line)?, services, _site: site })
    }

    /// Returns the daemon's configuration of a group for each service.
    pub fn groups(&self) -> String {
        self.services.iter().map(Process::as_group).collect()
    }

    pub fn check_alive(&mut self) -> Result<()> {
        self.traffic.check_alive()?;
        self.services.iter_mut().try_for_each(Process::check_alive)
    }
}
