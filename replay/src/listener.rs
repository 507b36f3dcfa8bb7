//! A listening socket, and the caps that apply to a connection before anything is known of it.

use std::collections::VecDeque;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::Arc;
use std::time::Duration;
use std::{io, net};

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;
use tracing::warn;

use crate::ServerError;

const HANDSHAKE_LIMIT: Duration = Duration::from_secs(5);
const FIRST_ACCEPT_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_ACCEPT_PAUSE: Duration = Duration::from_secs(2);

/// A bound socket, for clients or for metrics scrapes.
pub(crate) struct Listener {
    socket: net::TcpListener,
    pub(crate) address: SocketAddr,
}

/// An accepted connection that has not finished its handshake.
pub(crate) struct Incoming {
    pub(crate) from: SocketAddr,
    /// Connections are numbered from 1, in the order of arrival.
    pub(crate) number: u64,
    pub(crate) overtaken: CancellationToken,
}

impl Listener {
    /// `flag` is where the user gave the address.
    pub(crate) fn bind(
        address: &str,
        flag: &'static str,
        has_token: bool,
    ) -> Result<Self, ServerError> {
        let cannot_listen = |cause: io::Error| match cause.kind() {
            io::ErrorKind::AddrInUse => ServerError::InUse { address: address.to_owned(), flag },
            _ => ServerError::Listen { address: address.to_owned(), flag, cause },
        };
        let candidates: Vec<_> = address.to_socket_addrs().map_err(cannot_listen)?.collect();
        let local = candidates.iter().all(|candidate| candidate.ip().to_canonical().is_loopback());
        if !local && !has_token {
            return Err(ServerError::NoToken(address.to_owned()));
        }
        // On Unix this sets SO_REUSEADDR, so a restarted server gets its port back at once.
        let socket = net::TcpListener::bind(&candidates[..]).map_err(cannot_listen)?;
        socket.set_nonblocking(true).map_err(cannot_listen)?;
        Ok(Self { address: socket.local_addr().map_err(cannot_listen)?, socket })
    }

    /// Serves up to `max_connections` at once. A handshake is cut off when half that many more have
    /// arrived, so silent connections can never take every permit.
    pub(crate) async fn accept<F: Future<Output = ()> + Send + 'static>(
        self,
        max_connections: usize,
        serve: impl Fn(TcpStream, Incoming) -> F,
    ) -> io::Result<()> {
        let listener = TcpListener::from_std(self.socket)?;
        let permits = Arc::new(Semaphore::new(max_connections));
        let mut recent = VecDeque::new();
        let mut number = 0;
        let mut pause = FIRST_ACCEPT_PAUSE;
        while let Ok(permit) = permits.clone().acquire_owned().await {
            let (stream, from) = match listener.accept().await {
                Ok(accepted) => accepted,
                Err(cause) => {
                    warn!("cannot accept a connection: {cause}; raise the hard `ulimit -n`");
                    sleep(pause).await;
                    pause = LONGEST_ACCEPT_PAUSE.min(pause * 2);
                    continue;
                }
            };
            pause = FIRST_ACCEPT_PAUSE;
            number += 1;
            // This fails only on a connection that is already broken, which its reader will report.
            let _ = stream.set_nodelay(true);
            let overtaken = CancellationToken::new();
            recent.truncate(max_connections / 2 - 1);
            recent.push_front(overtaken.clone().drop_guard());
            let serving = serve(stream, Incoming { from, number, overtaken });
            tokio::spawn(async move {
                serving.await;
                drop(permit);
            });
        }
        Ok(())
    }
}

impl Incoming {
    /// Runs a handshake, and returns `None` if it times out or later connections overtake it.
    pub(crate) async fn limit<T>(&self, handshake: impl Future<Output = T>) -> Option<T> {
        self.overtaken.run_until_cancelled(timeout(HANDSHAKE_LIMIT, handshake)).await?.ok()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncReadExt, AsyncWriteExt};

    use super::*;

    #[tokio::test]
    async fn silent_connections_give_way_to_later_ones() {
        let listener = Listener::bind("127.0.0.1:0", "--listen", false).unwrap();
        let address = listener.address;
        tokio::spawn(listener.accept(4, |mut stream, incoming| async move {
            incoming.limit(stream.read_u8()).await;
            stream.write_u8(incoming.overtaken.is_cancelled().into()).await.unwrap();
        }));
        let mut sockets = Vec::new();
        for _ in 0..10 {
            sockets.push(TcpStream::connect(address).await.unwrap());
        }
        sockets[9].write_u8(0).await.unwrap();
        assert_eq!(sockets[9].read_u8().await.unwrap(), 0);
        for socket in &mut sockets[..8] {
            assert_eq!(socket.read_u8().await.unwrap(), 1);
        }
    }
}
