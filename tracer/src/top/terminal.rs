//! Taking the terminal over, and giving it back however tracer ends.

use std::io::{self, Read, Stdout};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::Sender;
use std::{env, panic, thread};

use anyhow::Result;
use libc::{SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP};
use ratatui::Frame;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::terminal::{
    self, Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen,
};
use ratatui::crossterm::{cursor, event, execute};
use rustix::termios::{InputModes, LocalModes, OptionalActions, OutputModes, tcgetattr, tcsetattr};
use signal_hook::iterator::Signals;
use signal_hook::low_level::emulate_default_handler;

use super::Message;

/// The hidden subcommand that calls [`restore_after_kill`].
pub const SUBCOMMAND: &str = "restore-terminal";

pub struct Terminal {
    screen: ratatui::Terminal<CrosstermBackend<Stdout>>,
    /// No process can act on its own SIGKILL, so another one stands by. Its input ends when tracer does.
    guard: Option<Child>,
}

impl Terminal {
    /// Takes the terminal over, and has its keys and the signals sent as messages.
    pub(super) fn open(messages: Sender<Message>) -> Result<Self> {
        let mut signals = Signals::new([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGTSTP, SIGCONT])?;
        let for_signals = messages.clone();
        thread::spawn(move || {
            signals.forever().try_for_each(|signal| for_signals.send(Message::Signal(signal)))
        });
        // A screen whose source has failed must not go on as if it were live.
        let usual_hook = panic::take_hook();
        panic::set_hook(Box::new(move |cause| {
            let _ = leave();
            usual_hook(cause);
            std::process::exit(101);
        }));
        let mut guard = Command::new(env::current_exe()?);
        let guard = guard.arg(SUBCOMMAND).stdin(Stdio::piped()).process_group(0).spawn().ok();
        let mut terminal =
            Self { screen: ratatui::Terminal::new(CrosstermBackend::new(io::stdout()))?, guard };
        terminal.enter()?;
        thread::spawn(move || {
            // Reading fails when the terminal is gone.
            while event::read().is_ok_and(|event| messages.send(Message::Terminal(event)).is_ok()) {
            }
            messages.send(Message::Signal(SIGHUP))
        });
        Ok(terminal)
    }

    /// Sets the terminal up, whatever has been done to it, and has the next drawing fill it.
    pub fn enter(&mut self) -> io::Result<()> {
        terminal::disable_raw_mode().and_then(|()| terminal::enable_raw_mode())?;
        execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
        self.screen.swap_buffers();
        Ok(())
    }

    /// Stops the process, as Ctrl-Z does, until the shell lets it go on.
    pub fn suspend(&mut self) -> io::Result<()> {
        leave()?;
        emulate_default_handler(SIGTSTP)?;
        self.enter()
    }

    /// Draws the screen at its present size.
    pub fn draw(&mut self, draw: impl FnOnce(&mut Frame)) -> io::Result<()> {
        self.screen.draw(draw).map(drop)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = leave();
        // This also keeps ratatui from saying that it could not, if the terminal is gone.
        let _ = self.screen.show_cursor();
        if let Some(guard) = &mut self.guard {
            let _ = guard.kill().and_then(|()| guard.wait());
        }
    }
}

fn leave() -> io::Result<()> {
    terminal::disable_raw_mode()?;
    execute!(io::stdout(), LeaveAlternateScreen, cursor::Show)
}

/// Waits for the end of standard input, and then undoes what `top` has done to the terminal.
pub fn restore_after_kill() -> io::Result<()> {
    // A process in the background is stopped if it changes its terminal, unless it ignores this.
    // SAFETY: no handler is installed.
    unsafe { libc::signal(libc::SIGTTOU, libc::SIG_IGN) };
    io::stdin().read_to_end(&mut Vec::new())?;
    let mut modes = tcgetattr(io::stdout())?;
    // A shell that has already set modes of its own has signals on.
    if !modes.local_modes.contains(LocalModes::ISIG) {
        modes.input_modes |= InputModes::ICRNL | InputModes::IXON;
        modes.output_modes |= OutputModes::OPOST;
        modes.local_modes |=
            LocalModes::ECHO | LocalModes::ICANON | LocalModes::IEXTEN | LocalModes::ISIG;
        tcsetattr(io::stdout(), OptionalActions::Now, &modes)?;
    }
    execute!(io::stdout(), LeaveAlternateScreen, cursor::Show)
}
