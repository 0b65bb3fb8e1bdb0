//! What the `requests` collector takes of a core at a steady rate, and of memory over a long run.

use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::suites::REQUESTS;
use super::tool::{Tracer, Workload};
use super::usage::{cpu_seconds, megabytes};
use super::{median, print_ratio};
use crate::shell::{Run, command};

pub const PACED: &str = "requests-paced";
const PER_SECOND: u32 = 10_000;
const SECONDS: u32 = 3;

pub const MEMORY: &str = "requests-memory";
/// That of `redis.sh`.
const REDIS_PORT: u16 = 46379;
const WAVES: usize = 10;
const REQUESTS_PER_WAVE: usize = 1_000_000;
const CONNECTIONS_PER_WAVE: usize = 5_000;

/// Prints tracer's own CPU time, and what its probes add to the server's and the client's.
pub fn measure_paced(rounds: usize) -> Result<()> {
    let requests = PER_SECOND * SECONDS;
    let line = format!("sh xtask/src/bench/requests.sh paced-requests {requests} {PER_SECOND}");
    let mut workload = Workload::start(&line)?;
    let server = workload.pid();
    let mut cores_of_workload = || -> Result<f64> {
        let before = cpu_seconds(server)?;
        let client = workload.nanoseconds()? * f64::from(PER_SECOND) / 1e9;
        Ok(client + (cpu_seconds(server)? - before) / f64::from(SECONDS))
    };
    let [mut untraced, mut added, mut own] = [const { Vec::new() }; 3];
    let mut lossy = 0;
    for _ in 0..rounds {
        let base = cores_of_workload()?;
        untraced.push(base);
        let tracer = Tracer::start(REQUESTS.command, REQUESTS.ready, server)?;
        let before = cpu_seconds(tracer.pid())?;
        added.push(cores_of_workload()? - base);
        own.push((cpu_seconds(tracer.pid())? - before) / f64::from(SECONDS));
        lossy += usize::from(tracer.stop()?);
    }

    println!("\n{PACED}: {PER_SECOND} requests a second, in cores (median of {rounds} rounds)");
    let [untraced, added, own] = [untraced, added, own].map(|cores| median(&cores));
    for (name, cores) in [("untraced", untraced), ("added by the probes", added), ("tracer", own)] {
        println!("  {name:28} {cores:10.3}");
    }
    if lossy > 0 {
        println!("  LOST EVENTS in {lossy} rounds");
    }
    print_ratio("tracer and its probes / 0.1 of a core", (added + own) / 0.1, 1.0);
    Ok(())
}

/// Prints tracer's memory after each wave of requests and connections to Redis.
pub fn measure_memory() -> Result<()> {
    let files = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files })?;
    let redis = Workload::start("sh xtask/src/bench/redis.sh")?;
    let folder = tempfile::tempdir()?;
    let path = folder.path().join("requests.json");
    let line = format!("{} -o {}", REQUESTS.command, path.display());
    let tracer = Tracer::start(&line, REQUESTS.ready, redis.pid())?;

    let began = Instant::now();
    let mut sizes = Vec::new();
    for _ in 0..WAVES {
        let _open: Vec<_> = (0..CONNECTIONS_PER_WAVE).map(|_| ping()).collect::<Result<_>>()?;
        let words = format!("-h 127.0.0.1 -p {REDIS_PORT} -q -t get -P 50 -n {REQUESTS_PER_WAVE}");
        command("redis-benchmark").args(words.split(' ')).read()?;
        sizes.push(megabytes(tracer.pid())?);
    }
    let seconds = began.elapsed().as_secs();
    let loss = if tracer.stop()? { "; LOST EVENTS" } else { "" };

    let report: serde_json::Value = serde_json::from_slice(&fs::read(path)?)?;
    let rows = report["reports"]["requests"]["rows"].as_array().context("no requests")?;
    let counted: u64 = rows.iter().filter_map(|row| row["count"].as_u64()).sum();
    let connections = WAVES * CONNECTIONS_PER_WAVE;
    // Each run of redis-benchmark also asks for two settings.
    let sent = connections + WAVES * (REQUESTS_PER_WAVE + 2);
    println!(
        "\n{MEMORY}: {counted} of {sent} requests counted, on {connections} connections, \
         {CONNECTIONS_PER_WAVE} at a time, in {seconds} s{loss}"
    );
    println!("  MB after each tenth: {sizes:.1?}");
    print_ratio("memory at the end / after a fifth", sizes[WAVES - 1] / sizes[WAVES / 5 - 1], 1.05);
    Ok(())
}

/// Returns a new connection to Redis, on which one request has been answered.
fn ping() -> Result<TcpStream> {
    let mut redis = TcpStream::connect(("127.0.0.1", REDIS_PORT))?;
    redis.write_all(b"*1\r\n$4\r\nPING\r\n")?;
    let mut reply = [0; 7];
    redis.read_exact(&mut reply)?;
    ensure!(&reply == b"+PONG\r\n", "Redis refuses so many connections");
    Ok(redis)
}
