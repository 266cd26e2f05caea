//! A TCP proxy in front of a store, which a test can cut, stall or slow.

use std::{net::SocketAddr, time::Duration};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

/// What becomes of the bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Link {
    Up,
    /// Connections are closed, and new ones too.
    Cut,
    /// Nothing moves, as in a partition. What was sent arrives once the link is up again.
    Stalled,
    /// Each direction takes this long.
    Slow(Duration),
    /// A request reaches the store, and its connection closes in place of the reply.
    LosingReplies,
    /// The same for one reply in eight, so that it also strikes in the middle of a conversation.
    LosingSomeReplies,
    /// A connection that carries anything now stays open and silent for good, as when a host dies.
    Dead,
}

pub struct Proxy {
    pub address: SocketAddr,
    link: watch::Sender<Link>,
    target: watch::Sender<SocketAddr>,
    _task: AbortOnDropHandle<()>,
}

impl Proxy {
    pub async fn start(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let ((link, links), (target, targets)) = (watch::channel(Link::Up), watch::channel(target));
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(carry(client, targets.clone(), links.clone()));
                while connections.try_join_next().is_some() {}
            }
        });
        Self { address, link, target, _task: AbortOnDropHandle::new(task) }
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }

    /// Sends new connections elsewhere, as a changed DNS name does. Open ones stay where they are.
    pub fn point_at(&self, target: SocketAddr) {
        self.target.send_replace(target);
    }
}

async fn carry(
    mut client: TcpStream,
    target: watch::Receiver<SocketAddr>,
    mut link: watch::Receiver<Link>,
) -> Option<()> {
    let target = *target.borrow();
    let mut store = TcpStream::connect(target).await.ok()?;
    client.set_nodelay(true).and(store.set_nodelay(true)).ok()?;
    let ((from_client, to_client), (from_store, to_store)) = (client.split(), store.split());
    let requests = pump(from_client, to_store, link.clone(), false);
    let replies = pump(from_store, to_client, link.clone(), true);
    tokio::select! {
        biased;
        _ = link.wait_for(|link| *link == Link::Cut) => None,
        ended = requests => ended,
        ended = replies => ended,
    }
}

async fn pump(
    mut from: ReadHalf<'_>,
    mut to: WriteHalf<'_>,
    mut link: watch::Receiver<Link>,
    replies: bool,
) -> Option<()> {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let length = from.read(&mut buffer).await.ok().filter(|length| *length > 0)?;
        let now = *link.wait_for(|link| *link != Link::Stalled).await.ok()?;
        match now {
            Link::LosingReplies if replies => return None,
            Link::LosingSomeReplies if replies && rand::random_ratio(1, 8) => return None,
            Link::Dead => std::future::pending().await,
            Link::Slow(delay) => tokio::time::sleep(delay).await,
            _ => {}
        }
        to.write_all(&buffer[..length]).await.ok()?;
    }
}
