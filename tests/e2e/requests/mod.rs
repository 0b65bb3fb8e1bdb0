//! Requests and their paths, with real servers and clients.

mod client;
mod databases;
mod http;
mod names;
mod outputs;
mod paths;
mod services;
mod session;
mod workload;
