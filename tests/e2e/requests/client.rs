//! Clients: one of the tests' own, which decides what each write holds, and curl.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::Command;

use super::session::SECRET;
use crate::harness::*;

/// A connection to an HTTP/1 server whose replies state their length.
pub struct Client(BufReader<TcpStream>);

impl Client {
    pub fn connect(port: u16) -> Self {
        let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(patience())).unwrap();
        Self(BufReader::new(stream))
    }

    /// Asks for all the `paths` in one write.
    pub fn send(&mut self, paths: &[&str]) {
        let request = |path| format!("GET {path} HTTP/1.1\r\nHost: a\r\nCookie: {SECRET}\r\n\r\n");
        self.send_bytes(paths.iter().map(request).collect::<String>().as_bytes());
    }

    pub fn send_bytes(&mut self, bytes: &[u8]) {
        self.0.get_mut().write_all(bytes).unwrap();
    }

    pub fn line(&mut self) -> String {
        let mut line = String::new();
        assert!(self.0.read_line(&mut line).unwrap() > 0, "the server has hung up");
        line.trim_end().into()
    }

    /// Reads a whole reply, and returns its status.
    pub fn receive(&mut self) -> u32 {
        let lines = std::iter::repeat_with(|| self.line());
        let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
        let length = head.iter().find_map(|line| line.strip_prefix("Content-Length: ")).unwrap();
        self.0.read_exact(&mut vec![0; length.parse().unwrap()]).unwrap();
        head[0].split(' ').nth(1).unwrap().parse().unwrap()
    }

    /// Makes a request that must succeed.
    pub fn get(&mut self, path: &str) {
        self.send(&[path]);
        assert_eq!(self.receive(), 200, "{path}");
    }
}

/// A program that runs as soon as it is woken, so that the times that it takes hold no wait for a
/// CPU.
pub fn punctual(words: &str) -> Command {
    command("chrt", &format!("--fifo 1 {words}"))
}

/// Runs curl, and returns the nanoseconds from the sending of each request to the end of its reply.
pub fn curl(words: &str) -> Vec<u64> {
    let mut curl = punctual(&format!("curl -sS --noproxy * -H Authorization:{SECRET} {words}"));
    curl.args(["-w", "%{stderr}%{time_pretransfer} %{time_total}\n"]);
    let duration = |line: &str| {
        let (sent, done) = line.split_once(' ').unwrap();
        nanoseconds(done) - nanoseconds(sent)
    };
    finish(&mut curl).success().stderr.lines().map(duration).collect()
}

pub fn nanoseconds(seconds: &str) -> u64 {
    (seconds.parse::<f64>().unwrap() * 1e9) as u64
}

/// A shell that waits at a gate before it runs `script`, so that tracer can attach to a client.
pub fn gated_script(script: &str) -> Process {
    Process::at_gate(shell("", &format!("echo ready; read _; {script}")).env("SECRET", SECRET))
}

/// Returns the command line of one of Postgres's clients, which talks to `server` in clear text.
pub fn postgres_client(program: &str, server: &Server) -> String {
    let folder = std::env::var("TRACER_POSTGRES").unwrap_or("/usr/lib/postgresql/15/bin".into());
    let settings = "PGUSER=postgres PGDATABASE=postgres PGSSLMODE=disable PGGSSENCMODE=disable";
    format!("env {settings} {folder}/{program} -h 127.0.0.1 -p {}", server.port)
}
