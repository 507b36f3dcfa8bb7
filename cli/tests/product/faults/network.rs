//! A network on loopback in which hosts can be cut off or given new addresses.
//!
//! Each client reaches each server through a relay of its own, and finds it by name in a hosts file
//! of its own, which nss_wrapper puts in the place of the system's.

use std::fs;
use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread::{sleep, spawn};
use std::time::Duration;

use crate::harness::free_address;

const POLL: Duration = Duration::from_millis(10);

pub(super) struct Network {
    folder: PathBuf,
    servers: Vec<SocketAddr>,
    /// By client, then server.
    routes: Vec<Vec<Route>>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Host {
    Client(usize),
    Server(usize),
}

/// Dropping it frees its address, and leaves its connections open but silent.
struct Route {
    entrance: SocketAddr,
    state: Arc<State>,
}

#[derive(Default)]
struct State {
    cut: AtomicBool,
    gone: AtomicBool,
    /// Connections made before this last changed carry nothing more.
    generation: AtomicUsize,
}

impl Network {
    pub(super) fn new(folder: PathBuf, clients: usize, servers: usize) -> Self {
        let servers: Vec<SocketAddr> =
            (0..servers).map(|_| free_address().parse().unwrap()).collect();
        let routes = (0..clients).map(|_| servers.iter().map(Route::to).collect()).collect();
        let network = Self { folder, servers, routes };
        network.publish_names();
        network
    }

    pub(super) fn servers(&self) -> Vec<String> {
        self.servers.iter().map(ToString::to_string).collect()
    }

    /// The variables for a client, and its `--replay`.
    pub(super) fn client(&self, client: usize) -> (String, String) {
        let names = self.servers.iter().enumerate();
        let names: Vec<_> =
            names.map(|(place, at)| format!("shard-{place}.test:{}", at.port())).collect();
        let hosts = self.folder.join(format!("hosts-{client}"));
        (
            format!("LD_PRELOAD=libnss_wrapper.so NSS_WRAPPER_HOSTS={}", hosts.display()),
            names.join(","),
        )
    }

    pub(super) fn set_cut(&self, host: Host, cut: bool) {
        let all = self.routes.iter().enumerate().flat_map(|(client, routes)| {
            routes.iter().enumerate().map(move |(server, route)| (client, server, route))
        });
        all.filter(|&(client, server, _)| {
            [Host::Client(client), Host::Server(server)].contains(&host)
        })
        .for_each(|(_, _, route)| route.state.cut.store(cut, SeqCst));
    }

    /// Neither end of its connections is told.
    pub(super) fn readdress(&mut self, host: Host) {
        match host {
            Host::Client(client) => {
                self.routes[client]
                    .iter()
                    .for_each(|route| _ = route.state.generation.fetch_add(1, SeqCst));
            }
            Host::Server(server) => {
                self.routes
                    .iter_mut()
                    .for_each(|routes| routes[server] = Route::to(&self.servers[server]));
                self.publish_names();
            }
        }
    }

    fn publish_names(&self) {
        for (client, routes) in self.routes.iter().enumerate() {
            let line = |(place, route): (usize, &Route)| {
                format!("{} shard-{place}.test\n", route.entrance.ip())
            };
            let draft = self.folder.join("hosts-draft");
            fs::write(&draft, routes.iter().enumerate().map(line).collect::<String>()).unwrap();
            fs::rename(draft, self.folder.join(format!("hosts-{client}"))).unwrap();
        }
    }
}

impl Route {
    fn to(&server: &SocketAddr) -> Self {
        let host = free_address().parse::<SocketAddr>().unwrap().ip();
        let listener = TcpListener::bind((host, server.port())).unwrap();
        listener.set_nonblocking(true).unwrap();
        let (entrance, state) = (listener.local_addr().unwrap(), Arc::<State>::default());
        let shared = state.clone();
        spawn(move || {
            while !shared.gone.load(SeqCst) {
                if !shared.cut.load(SeqCst)
                    && let Ok((near, _)) = listener.accept()
                    && let Ok(far) = TcpStream::connect(server)
                {
                    relay(near.try_clone().unwrap(), far.try_clone().unwrap(), shared.clone());
                    relay(far, near, shared.clone());
                }
                sleep(POLL);
            }
        });
        Self { entrance, state }
    }
}

impl Drop for Route {
    fn drop(&mut self) {
        self.state.gone.store(true, SeqCst);
        self.state.generation.fetch_add(1, SeqCst);
    }
}

fn relay(mut from: TcpStream, mut to: TcpStream, state: Arc<State>) {
    let generation = state.generation.load(SeqCst);
    to.set_nodelay(true).unwrap();
    spawn(move || {
        let mut buffer = [0; 1 << 16];
        loop {
            let count = from.read(&mut buffer).unwrap_or(0);
            while state.cut.load(SeqCst) {
                sleep(POLL);
            }
            let carries = state.generation.load(SeqCst) == generation;
            if carries && (count == 0 || to.write_all(&buffer[..count]).is_err()) {
                let _ = to.shutdown(Shutdown::Write);
                return;
            }
            if count == 0 {
                return;
            }
        }
    });
}
