//! The daemon: counts by group for Prometheus, incidents, and a history.
//!
//! ```text
//! backend ──slices──> collection ──> analyst ──periods──> history
//!    ^                │  metrics <──────┴─────> incidents
//!    └── budget <─────┘
//! ```
//!
//! One thread of tokio serves HTTP, signals and timers. Whatever blocks is in [`State`].

mod accumulator;
mod analyst;
mod budget;
mod collection;
pub mod config;
mod http;
mod log;
mod memory;
mod metrics;
mod owner;
mod pids;
mod saving;
mod source;
mod state;
mod token;
mod trends;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Result, anyhow};
use rustix::fs::Mode;
use sd_notify::NotifyState;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::task::spawn_blocking;
use tokio::time::{MissedTickBehavior, interval};

use self::config::{Config, Invocation};
use self::state::State;
use self::token::Token;
use crate::backend;
use crate::system::console::describe;

const ROUND: Duration = Duration::from_secs(5);
/// With no scraper, the kernel's tables still have to be rid of the groups that are gone.
const MAX_AGE: Duration = Duration::from_secs(12);

/// Says what the configuration asks for, or what is wrong with it.
pub fn check(invocation: &Invocation) -> Result<String> {
    let config = invocation.load()?;
    let pages = if Token::of(&config)?.is_some() { "on" } else { "off" };
    let prober = config.groups.iter().find_map(|group| group.collecting.prober_of_functions());
    let privileges = prober.map_or(String::new(), |name| {
        format!("; its {name} collector needs root, or the drop-in /usr/share/tracer/stacks.conf")
    });
    let history = if config.history.is_some() { ", and a history" } else { "" };
    let warnings: String = config.warnings().map(|text| format!("\nwarning: {text}")).collect();
    Ok(format!(
        "the configuration is good: {} on {}, with the pages {pages}{history}{privileges}{warnings}",
        scope(&config),
        config.listen
    ))
}

fn scope(config: &Config) -> String {
    match config.groups.len() {
        0 => "each service and container".into(),
        1 => "1 group".into(),
        count => format!("{count} groups"),
    }
}

/// Runs the daemon until SIGTERM or SIGINT. Returns false if it failed, which it has logged.
pub fn run(invocation: Invocation) -> bool {
    memory::stay_small();
    // Incidents tell what other users' programs do.
    rustix::process::umask(Mode::from_raw_mode(0o077));
    let result =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map(|runtime| {
            let result = runtime.block_on(serve(invocation));
            // A profile in progress is not waited for.
            runtime.shutdown_background();
            result
        });
    let result = result.unwrap_or_else(|error| Err(error.into()));
    result.inspect_err(|error| log::error(format_args!("{error:#}"))).is_ok()
}

async fn serve(invocation: Invocation) -> Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let config = invocation.load()?;
    config.warnings().for_each(log::warning);
    backend::require_essentials(&backend::checks(config.backend))?;
    let listener = config.listen.bind().and_then(TcpListener::from_std).map_err(|error| {
        anyhow!("cannot listen on {}: {}; set another `listen`", config.listen, describe(&error))
    })?;
    let address = listener.local_addr()?;
    let state = Arc::new(State::new(&config)?);
    tokio::spawn(http::serve(listener, state.clone()));
    if address.ip().is_unspecified() {
        log::info(format_args!(
            "listening on every interface: whoever can reach port {} can read the metrics",
            address.port()
        ));
    }

    let starting = state.clone();
    let first = config.clone();
    let writers = spawn_blocking(move || starting.start(&first)).await??;
    log::info(format_args!("tracing {}; serving http://{address}/metrics", scope(&config)));
    notify(&[NotifyState::Ready]);

    let watchdog = sd_notify::watchdog_enabled().map(|limit| limit / 3);
    let mut rounds =
        interval(watchdog.map_or(ROUND, |period| period.clamp(Duration::from_millis(10), ROUND)));
    rounds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        let state = state.clone();
        tokio::select! {
            _ = rounds.tick() => spawn_blocking(move || poll(&state)).await??,
            _ = hangup.recv() => {
                let invocation = invocation.clone();
                let first = config.clone();
                spawn_blocking(move || reload(&state, &invocation, &first)).await?
            }
            _ = terminate.recv() => break,
            _ = interrupt.recv() => break,
        }
    }
    notify(&[NotifyState::Stopping]);
    spawn_blocking(move || state.stop(writers)).await?;
    log::info("stopped");
    Ok(())
}

/// The watchdog hears from the daemon only while counts come all the way from the kernel.
fn poll(state: &State) -> Result<()> {
    if state.with_collection(|collection| Ok(collection.age() > MAX_AGE))? {
        state.refreshed(|_| Ok(()))?;
    }
    notify(&[NotifyState::Watchdog]);
    memory::give_back();
    Ok(())
}

/// `first` is the configuration with which the daemon started.
fn reload(state: &State, invocation: &Invocation, first: &Config) {
    let reloading = [NotifyState::Reloading].into_iter().chain(NotifyState::monotonic_usec_now());
    notify(&reloading.collect::<Vec<_>>());
    let reloaded = invocation.load().and_then(|config| state.reconfigure(&config).map(|()| config));
    match reloaded {
        Ok(config) => {
            let unapplied = config.fixed_keys_changed(first);
            state.config_is_current.store(unapplied.is_empty(), Relaxed);
            config.warnings().for_each(log::warning);
            if unapplied.is_empty() {
                log::info(format_args!("reloaded: tracing {}", scope(&config)));
            } else {
                log::error(format_args!(
                    "the new configuration was applied except for {}, which can change only at a \
                     restart",
                    unapplied.join(" and ")
                ));
            }
        }
        Err(error) => {
            state.config_is_current.store(false, Relaxed);
            log::error(format_args!("{error:#}; keeping the old configuration"));
        }
    }
    notify(&[NotifyState::Ready]);
}

fn notify(states: &[NotifyState]) {
    if let Err(error) = sd_notify::notify(states) {
        log::warning(format_args!("cannot notify systemd: {error}"));
    }
}
