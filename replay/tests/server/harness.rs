use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use tokio_util::sync::CancellationToken;
use understudy_common::access::Servers;
use understudy_common::frame::{self, FrameReader, MAX_FRAME_BYTES};
use understudy_common::link::{Event, Link, LinkError, Outbox};
use understudy_common::message::{
    Draw, Hello, PROTOCOL_VERSION, Progress, Push, Reply, Request, Role, Weights,
};
use understudy_common::settings::Sampler;
use understudy_common::status::Status;
use understudy_common::{Algorithm, Batch, Column, History, HistorySlice, RunSpec, Space, Spaces};
use understudy_replay::{Options, Server, ServerError};

/// Only a failing test waits this long.
const PATIENCE: Duration = Duration::from_secs(30);

/// Waits for the first reply that matches a pattern, and skips those before it.
macro_rules! wait_for {
    ($client:expr, $pattern:pat $(if $guard:expr)? => $value:expr) => {
        $client.wait_for(|reply| match reply {
            $pattern $(if $guard)? => Some($value),
            _ => None,
        })
    };
}
pub(crate) use wait_for;

pub(crate) struct Replay {
    pub(crate) address: SocketAddr,
    stop: CancellationToken,
    serving: Option<JoinHandle<Result<(), ServerError>>>,
}

pub(crate) struct Client {
    link: Link,
    outbox: Outbox,
}

impl Replay {
    pub(crate) fn start() -> Self {
        Self::serve(Server::bind("127.0.0.1:0", Options::default()).unwrap())
    }

    pub(crate) fn serve(server: Server) -> Self {
        let address = server.address();
        let stop = CancellationToken::new();
        let stopped = stop.clone();
        Self { address, stop, serving: Some(thread::spawn(move || server.run(stopped))) }
    }

    pub(crate) fn connect(&self, role: Role, token: Option<&str>) -> Result<Client, LinkError> {
        let servers = Servers { token: token.map(str::to_owned), ..Servers::at(self.address) };
        let link = Link::open(servers, role)?;
        match link.next(PATIENCE)? {
            Some(Event::Connected(outbox)) => Ok(Client { link, outbox }),
            _ => panic!("no connection"),
        }
    }

    pub(crate) fn actor(&self, id: u64) -> Client {
        self.connect(Role::Actor { id }, None).unwrap()
    }

    pub(crate) fn announce(&self, spec: &RunSpec, epoch: u64) -> Client {
        let learner = self.connect(Role::Learner, None).unwrap();
        learner.send(Request::Announce { spec: spec.clone().into(), epoch, closing: false });
        learner
    }

    /// Connects a learner and waits for its first status, which shows that replay accepted it.
    pub(crate) fn learner(&self, spec: &RunSpec, epoch: u64) -> Client {
        let learner = self.announce(spec, epoch);
        wait_for!(learner, Reply::Status(_) => ());
        learner
    }

    pub(crate) fn status(&self) -> Status {
        self.status_when(|_| true)
    }

    pub(crate) fn status_when(&self, holds: impl Fn(&Status) -> bool) -> Status {
        let observer = self.connect(Role::Observer, None).unwrap();
        wait_for!(observer, Reply::Status(status) if holds(&status) => *status)
    }

    /// A connection that has said hello, and does nothing by itself.
    pub(crate) fn socket(&self, role: Role) -> TcpStream {
        let mut socket = self.silent_socket();
        let hello = Hello { protocol: PROTOCOL_VERSION, token: None, role };
        socket.write_all(&frame::encode(&hello).unwrap()).unwrap();
        socket
    }

    pub(crate) fn silent_socket(&self) -> TcpStream {
        let socket = TcpStream::connect(self.address).unwrap();
        socket.set_read_timeout(Some(PATIENCE)).unwrap();
        socket
    }

    pub(crate) fn exits_by_itself(&self) -> bool {
        let start = Instant::now();
        let serving = self.serving.as_ref().unwrap();
        while !serving.is_finished() && start.elapsed() < PATIENCE {
            thread::sleep(Duration::from_millis(10));
        }
        serving.is_finished()
    }
}

impl Drop for Replay {
    fn drop(&mut self) {
        self.stop.cancel();
        let served = self.serving.take().unwrap().join();
        assert!(thread::panicking() || matches!(served, Ok(Ok(()))), "{served:?}");
    }
}

impl Client {
    pub(crate) fn send(&self, request: Request) {
        self.outbox.send(request);
    }

    pub(crate) fn next(&self) -> Reply {
        self.wait_for(Some)
    }

    pub(crate) fn wait_for<T>(&self, pick: impl Fn(Reply) -> Option<T>) -> T {
        self.listen(pick).unwrap()
    }

    pub(crate) fn refusal(&self) -> String {
        match self.listen(|_| None::<()>) {
            Err(LinkError::Refused(_, reason)) => reason,
            other => panic!("not refused: {other:?}"),
        }
    }

    pub(crate) fn stored(&self) -> u64 {
        wait_for!(self, Reply::Stored { sequence } => sequence)
    }

    pub(crate) fn store(&self, push: Push) {
        let sequence = push.sequence;
        self.send(Request::Push(push));
        assert_eq!(self.stored(), sequence);
    }

    /// The next grant of updates.
    pub(crate) fn granted(&self) -> usize {
        wait_for!(self, Reply::Supply(supply) if supply.updates > 0 => supply.updates)
    }

    pub(crate) fn batches(&self) -> (u32, Vec<Batch>) {
        wait_for!(self, Reply::Batches { tag, batches } => (tag, batches))
    }

    fn listen<T>(&self, pick: impl Fn(Reply) -> Option<T>) -> Result<T, LinkError> {
        let start = Instant::now();
        while start.elapsed() < PATIENCE {
            match self.link.next(PATIENCE)? {
                Some(Event::Reply(reply)) => {
                    if let Some(picked) = pick(reply) {
                        return Ok(picked);
                    }
                }
                Some(Event::Lost(cause)) => panic!("lost the connection: {cause}"),
                _ => {}
            }
        }
        panic!("the reply never came")
    }
}

/// The reason in the refusal that comes before a socket is closed.
pub(crate) fn refusal_on(mut socket: TcpStream) -> String {
    let mut bytes = Vec::new();
    socket.read_to_end(&mut bytes).unwrap();
    let mut reader = FrameReader::new(&bytes[..]);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    loop {
        if let Reply::Refused { reason } = runtime.block_on(reader.read(MAX_FRAME_BYTES)).unwrap() {
            return reason;
        }
    }
}

/// The test run has batches of 8, one for every 4 steps, a warm-up of 16 steps and a slack of 32.
pub(crate) fn spec() -> RunSpec {
    let spaces = Spaces::new(Space::vector(&[0.0], &[1.0]), Space::Discrete(2));
    let mut spec = RunSpec::with_settings("Test", spaces, Algorithm::Dqn, Default::default());
    let learner = &mut spec.settings.learner;
    let replay = &mut spec.settings.replay;
    learner.batch_size = 8;
    learner.steps_per_update = 4.0;
    learner.n_step = 3;
    replay.warmup_steps = 16;
    replay.slack_steps = 32;
    spec
}

/// Makes a push of one slice, all of it sampleable.
pub(crate) fn push(spec: &RunSpec, sequence: u64, steps: usize) -> Push {
    let mut history = History::new(&spec.spaces);
    history.observations[0].push(&vec![0.5f32; steps + 1]);
    history.actions[0].push(&vec![1; steps]);
    history.rewards.push(&vec![1.0f32; steps]);
    history.dones.push(&vec![0u8; steps]);
    history.errors = Column::new(1, vec![1.0f32; steps]);
    let slice = HistorySlice {
        history,
        episode_id: sequence,
        seat: 0,
        collect_from: 0,
        sampleable: 0..steps,
        weights_version: 0,
        memory: Vec::new(),
    };
    let run_id = spec.id.clone();
    let env_steps = steps as u64;
    Push { run_id, sequence, slices: vec![slice], env_steps, returns: Vec::new() }
}

/// Makes a draw for up to 100 batches.
pub(crate) fn draw(spec: &RunSpec, tag: u32) -> Draw {
    let window = spec.replay_table().window;
    let size = spec.settings.replay_windows();
    Draw { tag, sampler: Sampler::Prioritized, window, size, batches: 100 }
}

pub(crate) fn progress(updates: u64) -> Request {
    Request::Progress(Progress { updates, env_steps: 4 * updates, ..Progress::default() })
}

pub(crate) fn weights(version: u64) -> Weights {
    Weights { version, env_steps: 0, tensors: "tensors".into(), ..Weights::warm_up() }
}
