//! Runs the binary in temporary folders, and waits for what it does.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(900);
/// Every role exits within this time of SIGTERM or SIGINT.
const STOP_LIMIT: Duration = Duration::from_secs(5);
/// No run trains, records or evaluates on the episodes that start from this seed.
const UNSEEN_SEED: u64 = 700_000;
const PYTHON: &str = "UNDERSTUDY_PYTHON";
const RELEASED_BINARY: &str = "UNDERSTUDY_RELEASED_BINARY";
const BINARY: &str = env!("CARGO_BIN_EXE_understudy");
pub(crate) const EXAMPLES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples");

/// A working folder that holds the example demonstrations as `demos/`.
pub(crate) struct Sandbox(TempDir);

pub(crate) struct Process {
    child: Child,
    stdout: Captured,
    stderr: Captured,
}

struct Captured {
    text: Arc<Mutex<String>>,
    reader: JoinHandle<()>,
}

impl Sandbox {
    pub(crate) fn new() -> Self {
        let folder = TempDir::new().unwrap();
        std::os::unix::fs::symlink(Path::new(EXAMPLES).join("demos"), folder.path().join("demos"))
            .unwrap();
        Self(folder)
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn read(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    /// Splits `line` at spaces. Words like `NAME=value` before the command set variables.
    pub(crate) fn start(&self, line: &str) -> Process {
        self.spawn(Command::new(BINARY), line)
    }

    /// Starts the binary of release 5cfe955, which `./test` builds.
    pub(crate) fn start_released(&self, line: &str) -> Process {
        let binary = std::env::var_os(RELEASED_BINARY).and_then(|path| fs::canonicalize(path).ok());
        let Some(binary) = binary else {
            panic!(
                "{RELEASED_BINARY} names no binary of release 5cfe955; run the tests with ./test"
            )
        };
        self.spawn(Command::new(binary), line)
    }

    /// Starts a process whose writes fail where they would take a file past this size.
    pub(crate) fn start_with_file_limit(&self, bytes: usize, line: &str) -> Process {
        self.start_after(&format!("trap '' XFSZ; ulimit -f {}", bytes / 512), line)
    }

    /// Starts a process from a shell that has run `setup`.
    pub(crate) fn start_after(&self, setup: &str, line: &str) -> Process {
        let mut shell = Command::new("sh");
        shell.args(["-c", &format!("{setup}; exec \"$0\" \"$@\""), BINARY]);
        self.spawn(shell, line)
    }

    /// Starts a process that heeds a hangup, even if the tests themselves run under `nohup`.
    pub(crate) fn start_heeding_hangups(&self, line: &str) -> Process {
        let mut env = Command::new("env");
        env.args(["--default-signal=HUP", BINARY]);
        self.spawn(env, line)
    }

    pub(crate) fn python(&self, script: &str) {
        let interpreter = std::env::var_os(PYTHON).unwrap_or("python3".into());
        self.spawn(Command::new(interpreter), script).succeeds();
    }

    fn spawn(&self, mut command: Command, line: &str) -> Process {
        command.current_dir(self.0.path());
        let is_setting = |name: &str| name.starts_with("UNDERSTUDY_") && name != PYTHON;
        for (name, _) in std::env::vars().filter(|(name, _)| is_setting(name)) {
            command.env_remove(name);
        }
        let words = line.split_whitespace();
        command.envs(words.clone().map_while(|word| word.split_once('=')));
        command.args(words.skip_while(|word| word.contains('=')));
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap();
        let stdout = Captured::new(child.stdout.take().unwrap());
        let stderr = Captured::new(child.stderr.take().unwrap());
        Process { child, stdout, stderr }
    }

    pub(crate) fn json(&self, line: &str) -> Value {
        self.start(&format!("{line} --json")).result()
    }

    /// Runs a `train` command reproducibly, so that what it learns does not depend on timing.
    pub(crate) fn learn(&self, line: &str) -> Value {
        self.json(&format!("{line} --reproducible"))
    }

    /// Runs `train` until an evaluation reaches `target`. The step limit is one that only a run
    /// that has failed to learn meets.
    pub(crate) fn train_to(&self, target: f64, flags: &str) -> Value {
        let limits = format!("--stop-at-return {target} --steps 2e7");
        let result = self.learn(&format!("train {flags} {limits}"));
        assert_eq!(result["stopped_by"], "return", "{flags}: {result}");
        result
    }

    /// Evaluates a run on episodes that had no part in training it or in stopping it.
    pub(crate) fn eval_unseen(&self, run: &str, episodes: usize) -> Value {
        self.json(&format!("eval {run} --episodes {episodes} --seed {UNSEEN_SEED}"))
    }

    /// Asserts that a run's mean return on unseen episodes is above `floor`. The evaluation that
    /// stops a run is a lucky one, so a floor belongs well below the run's target, and well above
    /// random play.
    #[track_caller]
    pub(crate) fn assert_learned(&self, run: &str, episodes: usize, floor: f64) {
        let found = number(&self.eval_unseen(run, episodes)["mean_return"]);
        println!("{run} returns {found}, and its floor is {floor}");
        assert!(found > floor, "{run} returns {found}, which is not above {floor}");
    }

    /// Returns the mean reward that a run's discriminator gives each episode of a file.
    pub(crate) fn scores(&self, run: &str, file: &str) -> Vec<f64> {
        let result = self.json(&format!("score {run} {file}"));
        result["episode_rewards"].as_array().unwrap().iter().map(number).collect()
    }

    /// Returns the one message of a command that must fail.
    pub(crate) fn refusal(&self, line: &str) -> String {
        let mut process = self.start(line);
        let status = process.wait();
        let log = process.log();
        assert_eq!(status.code(), Some(1), "{line}: {log}");
        assert!(log.starts_with("error: ") && log.matches("error: ").count() == 1, "{line}: {log}");
        log
    }

    pub(crate) fn replay(&self, flags: &str) -> (Process, String) {
        let mut server = self.start(&format!("replay --listen 127.0.0.1:0 {flags}"));
        let address = server.line(0).strip_prefix("listening on ").unwrap().to_owned();
        (server, address)
    }

    pub(crate) fn status_when(&self, address: &str, holds: impl Fn(&Value) -> bool) -> Value {
        eventually(|| Some(self.json(&format!("status --replay {address}"))).filter(&holds))
    }

    /// Returns once the run on that server has made `more` further updates.
    pub(crate) fn await_updates(&self, address: &str, more: u32) -> Value {
        let before = number(&self.status_when(address, |_| true)["updates"]);
        self.status_when(address, |status| number(&status["updates"]) >= before + f64::from(more))
    }
}

impl Process {
    pub(crate) fn id(&self) -> u32 {
        self.child.id()
    }

    /// Lists the id and command of each child.
    pub(crate) fn children(&self) -> Vec<(u32, String)> {
        let child = |entry: fs::DirEntry| {
            let status = fs::read_to_string(entry.path().join("status")).ok()?;
            let arguments = fs::read_to_string(entry.path().join("cmdline")).ok()?;
            let id = entry.file_name().to_str()?.parse().ok()?;
            let command = arguments.split('\0').nth(1)?.to_owned();
            status.contains(&format!("PPid:\t{}\n", self.id())).then_some((id, command))
        };
        fs::read_dir("/proc").unwrap().flatten().filter_map(child).collect()
    }

    /// Waits for a child that runs this command, and returns its id.
    pub(crate) fn child(&self, command: &str) -> u32 {
        eventually(|| self.children().into_iter().find(|(_, found)| found == command)).0
    }

    /// Freezes each child in turn for a moment, until the process ends. Returns how often it did.
    pub(crate) fn disturb_children(&mut self) -> usize {
        let mut pauses = 0;
        while self.ended().is_none() {
            for (id, _) in self.children() {
                let script = format!("kill -STOP {id} && sleep 0.02 && kill -CONT {id}");
                pauses += usize::from(
                    Command::new("sh").args(["-c", &script]).output().unwrap().status.success(),
                );
            }
            thread::sleep(Duration::from_millis(10));
        }
        pauses
    }

    pub(crate) fn log(&self) -> String {
        self.stderr.text.lock().unwrap().clone()
    }

    /// Parses the lines of a log in JSON.
    pub(crate) fn events(&self) -> Vec<Value> {
        self.log().lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    pub(crate) fn output(&self) -> String {
        self.stdout.text.lock().unwrap().clone()
    }

    pub(crate) fn line(&mut self, index: usize) -> String {
        self.until(|process| process.output().lines().nth(index).map(str::to_owned))
    }

    /// Waits for a log line that holds `text`, and returns the rest of it.
    pub(crate) fn logged(&mut self, text: &str) -> String {
        self.until(|process| Some(process.log().split_once(text)?.1.lines().next()?.to_owned()))
    }

    /// Waits for a log line that holds all of `parts`.
    pub(crate) fn logged_together(&mut self, parts: &[&str]) {
        let holds_all = |line: &str| parts.iter().all(|part| line.contains(part));
        self.until(|process| process.log().lines().any(holds_all).then_some(()));
    }

    /// Waits until standard output holds `text`.
    pub(crate) fn printed(&mut self, text: &str) {
        self.until(|process| process.output().contains(text).then_some(()));
    }

    pub(crate) fn ask(&mut self, question: &str) -> Value {
        let answered = self.output().lines().count();
        self.type_in(question);
        serde_json::from_str(&self.line(answered)).unwrap()
    }

    pub(crate) fn type_in(&mut self, lines: &str) {
        self.child.stdin.as_mut().unwrap().write_all(format!("{lines}\n").as_bytes()).unwrap();
    }

    pub(crate) fn signal(&self, name: &str) {
        signal(self.id(), name);
    }

    /// Waits for the process and for whatever else holds its output open, such as its children.
    pub(crate) fn wait(&mut self) -> ExitStatus {
        drop(self.child.stdin.take());
        self.until(Self::ended)
    }

    pub(crate) fn succeeds(&mut self) {
        assert!(self.wait().success(), "{}", self.log());
    }

    pub(crate) fn result(&mut self) -> Value {
        self.succeeds();
        serde_json::from_str(self.output().lines().last().unwrap()).unwrap()
    }

    /// Sends a signal, and asserts that the process and its children exit in time.
    pub(crate) fn stop_with(&mut self, signal: &str) -> ExitStatus {
        self.signal(signal);
        let sent = Instant::now();
        let status = self.wait();
        let taken = sent.elapsed();
        assert!(taken < STOP_LIMIT, "exiting on SIG{signal} took {taken:?}:\n{}", self.log());
        status
    }

    pub(crate) fn terminate(&mut self) {
        assert!(self.stop_with("TERM").success(), "{}", self.log());
    }

    /// Returns the resident memory of the process in KiB.
    pub(crate) fn memory(&self) -> f64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id())).unwrap();
        status.split_once("VmRSS:").unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
    }

    fn ended(&mut self) -> Option<ExitStatus> {
        self.child
            .try_wait()
            .unwrap()
            .filter(|_| self.stdout.reader.is_finished() && self.stderr.reader.is_finished())
    }

    fn until<T>(&mut self, find: impl Fn(&mut Self) -> Option<T>) -> T {
        let start = Instant::now();
        loop {
            let over = self.ended().is_some() || start.elapsed() > PATIENCE;
            match find(self) {
                Some(found) => return found,
                None => assert!(!over, "it never came:\n{}{}", self.log(), self.output()),
            }
            thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Captured {
    fn new(pipe: impl Read + Send + 'static) -> Self {
        let text = Arc::new(Mutex::new(String::new()));
        let shared = text.clone();
        let reader = thread::spawn(move || {
            BufReader::new(pipe)
                .lines()
                .for_each(|line| *shared.lock().unwrap() += &(line.unwrap() + "\n"));
        });
        Self { text, reader }
    }
}

pub(crate) fn eventually<T>(mut find: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        match find() {
            Some(found) => return found,
            None => assert!(start.elapsed() < PATIENCE, "it never came"),
        }
        thread::sleep(Duration::from_millis(20));
    }
}

pub(crate) fn signal(id: u32, name: &str) {
    assert!(
        Command::new("sh").args(["-c", &format!("kill -{name} {id}")]).status().unwrap().success()
    );
}

/// Returns an address that nothing listens on yet. It has a loopback host to itself, so no other
/// test's socket can take the port meanwhile.
pub(crate) fn free_address() -> String {
    let [a, b, c]: [u8; 3] = rand::random();
    let host = format!("127.{}.{b}.{}", a.clamp(1, 254), c.clamp(1, 254));
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string()
}

pub(crate) fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is no number"))
}

pub(crate) fn assert_says(text: &str, wanted: &str) {
    assert!(text.contains(wanted), "`{wanted}` is not in: {text}");
}

/// Asserts that a good episode outscores a bad one in at least 80% of pairs. Chance gives 50%.
#[track_caller]
pub(crate) fn assert_ranked_above(good: &[f64], bad: &[f64]) {
    let ordered: usize = good.iter().map(|good| bad.iter().filter(|bad| good > bad).count()).sum();
    let share = ordered as f64 / (good.len() * bad.len()) as f64;
    println!("{share} of pairs are in order");
    assert!(share >= 0.8, "{share} of pairs are in order: {good:?} against {bad:?}");
}
