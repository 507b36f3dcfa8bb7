//! A stand-in for replay, to choose exactly what a role is sent and see exactly what it sends.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::time::Duration;

use serde::de::DeserializeOwned;
use understudy_common::frame;
use understudy_common::message::{Hello, Reply, Request, Role};

use crate::harness::eventually;

pub(crate) struct MockReplay(TcpListener);

pub(crate) struct Peer {
    pub(crate) role: Role,
    socket: TcpStream,
}

impl MockReplay {
    pub(crate) fn new() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        Self(listener)
    }

    pub(crate) fn address(&self) -> String {
        self.0.local_addr().unwrap().to_string()
    }

    pub(crate) fn accept(&self) -> Peer {
        let (mut socket, _) = eventually(|| self.0.accept().ok());
        socket.set_read_timeout(Some(Duration::from_secs(60))).unwrap();
        let mut peer = Peer { role: read::<Hello>(&mut socket).role, socket };
        peer.send(&Reply::Welcome);
        peer
    }
}

impl Peer {
    pub(crate) fn send(&mut self, reply: &Reply) {
        self.socket.write_all(&frame::encode(reply).unwrap()).unwrap();
    }

    pub(crate) fn receive(&mut self) -> Request {
        read(&mut self.socket)
    }
}

fn read<T: DeserializeOwned>(socket: &mut TcpStream) -> T {
    let mut length = [0; 4];
    socket.read_exact(&mut length).unwrap();
    let mut body = vec![0; u32::from_be_bytes(length) as usize];
    socket.read_exact(&mut body).unwrap();
    rmp_serde::from_slice(&body).unwrap()
}
