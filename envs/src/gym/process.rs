//! A Python child that answers requests in time, and never outlives its parent.
//!
//! A message either way is a kind (one byte), a length (four) and a body. Both ends are on one
//! machine, so all numbers are in its byte order.

use std::env;
use std::ffi::OsString;
use std::io::{self, BufReader, ErrorKind, Read, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// Waiting is counted in ticks that ran out, not by the clock, so time spent frozen is not counted.
const TICK: Duration = Duration::from_millis(50);
/// The parent spins for replies that come sooner than this, since waking from sleep would take much
/// of that time.
const SPIN_LIMIT: Duration = Duration::from_micros(400);
/// Python gets this long to close its environments, or for a hung one to print its stack.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(2);
/// The kind of a reply whose body says what went wrong.
const FAILURE: u8 = b'!';

/// This script leads Python's process group and kills it when its own input closes, as it does
/// however the parent ends. A thread in Python could not, since a hung environment may hold the
/// interpreter's lock. A line of input asks Python for its stack.
const WATCHDOG: &str = "trap '' USR1; while read -r line; do kill -s USR1 0; done; kill -s KILL 0";

/// A Python child process, and the watchdog that kills it if the parent dies.
pub(super) struct Python {
    pipe: BufReader<Pipe>,
    watchdog: Child,
    /// The reply buffer only grows, so that a step allocates and clears nothing.
    reply: Vec<u8>,
    /// The kinds of request whose latest reply was quick.
    quick: [bool; 256],
}

/// The socket to the child, which gives up when the child dies or the timeout is spent. The
/// caller's own thread waits on it: a reading thread would add a wake-up to every step.
struct Pipe {
    socket: UnixStream,
    child: Child,
    timeout: Duration,
}

impl Python {
    pub(super) fn start() -> Result<Self, String> {
        // In a group of their own, neither process gets the terminal's Ctrl-C.
        let mut watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .map_err(|error| format!("cannot run /bin/sh, which watches over Python: {error}"))?;
        match Pipe::to_python(watchdog.id()) {
            Ok(pipe) => Ok(Self {
                pipe: BufReader::new(pipe),
                watchdog,
                reply: Vec::new(),
                quick: [false; 256],
            }),
            Err(error) => {
                let _ = watchdog.wait();
                Err(format!(
                    "cannot run `{}`: {error}. Set UNDERSTUDY_PYTHON to a Python interpreter that \
                     has gymnasium installed",
                    interpreter().display()
                ))
            }
        }
    }

    /// Sends a request and returns the reply, or what went wrong in words for the user.
    pub(super) fn request(
        &mut self,
        kind: u8,
        body: &[u8],
        timeout: Duration,
    ) -> Result<&[u8], String> {
        self.pipe.get_mut().timeout = timeout;
        match self.exchange(kind, body) {
            Ok((FAILURE, length)) => Err(String::from_utf8_lossy(&self.reply[..length]).into()),
            Ok((_, length)) => Ok(&self.reply[..length]),
            Err(error) if error.kind() == ErrorKind::TimedOut => {
                let _ = self.watchdog.stdin.as_mut().map(|input| input.write_all(b"\n"));
                let _ = self.stop();
                Err(format!(
                    "it gave no answer in {timeout:?} and was killed; its stack is on standard \
                     error. If it is only slow, raise `actor.step_timeout_seconds`"
                ))
            }
            Err(_) => {
                let status = self.stop().map_or_else(|error| error.to_string(), |s| s.to_string());
                Err(format!("Python (`{}`) ended unasked, with {status}", interpreter().display()))
            }
        }
    }

    fn exchange(&mut self, kind: u8, body: &[u8]) -> io::Result<(u8, usize)> {
        let length = u32::try_from(body.len()).map_err(io::Error::other)?;
        self.pipe.get_mut().write_all(&[&[kind][..], &length.to_ne_bytes(), body].concat())?;
        let mut header = [0; 5];
        let sent_at = Instant::now();
        let quick = &mut self.quick[usize::from(kind)];
        let early = if *quick { self.pipe.get_mut().read_spinning(&mut header)? } else { 0 };
        self.pipe.read_exact(&mut header[early..])?;
        *quick = sent_at.elapsed() < SPIN_LIMIT;
        let [kind, length @ ..] = header;
        let length = u32::from_ne_bytes(length) as usize;
        self.reply.resize(length.max(self.reply.len()), 0);
        self.pipe.read_exact(&mut self.reply[..length])?;
        Ok((kind, length))
    }

    /// Lets Python leave by itself for a moment, then kills it and whatever it started.
    fn stop(&mut self) -> io::Result<ExitStatus> {
        let pipe = self.pipe.get_mut();
        pipe.timeout = SHUTDOWN_GRACE;
        let _ = pipe.socket.shutdown(Shutdown::Write);
        let _ = io::copy(pipe, &mut io::sink());
        let _ = pipe.child.kill();
        // Waiting closes the guard's input.
        let _ = self.watchdog.wait();
        pipe.child.wait()
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        let _ = self.stop();
    }
}

fn interpreter() -> OsString {
    let chosen = env::var_os("UNDERSTUDY_PYTHON").filter(|path| !path.is_empty());
    chosen.unwrap_or_else(|| "python3".into())
}

impl Pipe {
    /// Messages go both ways through Python's standard input, so nothing it prints can join them.
    fn to_python(group: u32) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        socket.set_read_timeout(Some(TICK))?;
        socket.set_write_timeout(Some(TICK))?;
        let child = Command::new(interpreter())
            .args(["-u", "-c", "import os; exec(os.environ.pop('UNDERSTUDY_LAUNCH'))"])
            .env("UNDERSTUDY_LAUNCH", include_str!("python/launch.py"))
            // Actors are the parallelism; a pool of threads in each would only fight for cores.
            .env("OMP_NUM_THREADS", env::var_os("OMP_NUM_THREADS").unwrap_or_else(|| "1".into()))
            .stdin(OwnedFd::from(far_end))
            .stdout(io::stderr())
            .process_group(group.cast_signed())
            .spawn()?;
        Ok(Self { socket, child, timeout: Duration::ZERO })
    }

    /// Reads what comes within `SPIN_LIMIT`, without sleeping. Any other work gets the core first.
    fn read_spinning(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.socket.set_nonblocking(true)?;
        let started = Instant::now();
        let read = loop {
            match self.socket.read(buffer) {
                Err(error) if error.kind() != ErrorKind::WouldBlock => break Err(error),
                Err(_) if started.elapsed() < SPIN_LIMIT => thread::yield_now(),
                read => break Ok(read.unwrap_or(0)),
            }
        };
        self.socket.set_nonblocking(false)?;
        read
    }

    fn with_timeout(
        &mut self,
        mut transfer: impl FnMut(&mut UnixStream) -> io::Result<usize>,
    ) -> io::Result<usize> {
        loop {
            match transfer(&mut self.socket) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                outcome => return outcome,
            }
            // A process that the environment forked may keep a dead child's end open.
            if self.child.try_wait()?.is_some() {
                return Err(ErrorKind::BrokenPipe.into());
            }
            self.timeout = self.timeout.checked_sub(TICK).ok_or(ErrorKind::TimedOut)?;
        }
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.with_timeout(|socket| socket.read(buffer))
    }
}

impl Write for Pipe {
    fn write(&mut self, buffer: &[u8]) -> io::Result<usize> {
        self.with_timeout(|socket| socket.write(buffer))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
