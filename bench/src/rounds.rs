//! Counts what readers ask of a bucket, with a proxy that holds requests back until no more are
//! coming. Those that it lets go together are a round.

use std::{
    collections::HashSet,
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Condvar, Mutex},
    thread,
    time::Duration,
};

use anyhow::Result;

const SILENCE: Duration = Duration::from_millis(150);

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub rounds: u32,
    pub requests: u32,
    /// Hedges, which are not among the requests.
    pub repeats: u32,
    pub polls: u32,
    pub bytes: u64,
}

#[derive(Clone, Default)]
pub struct Proxy {
    tally: Arc<Mutex<Tally>>,
    released: Arc<Condvar>,
    /// The objects and ranges that were asked for.
    seen: Arc<Mutex<HashSet<String>>>,
}

impl Proxy {
    pub fn count<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<Tally> {
        self.seen.lock().expect("nothing panics with it held").clear();
        *self.tally() = Tally::default();
        work().map(|_| *self.tally())
    }

    pub fn start(&self, upstream: String) -> Result<String> {
        let (listener, proxy) = (TcpListener::bind("127.0.0.1:0")?, self.clone());
        // A connection that found the backlog full would come a second late, as a round of its own.
        rustix::net::listen(&listener, 4096)?;
        let address = listener.local_addr()?.to_string();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let (proxy, upstream) = (proxy.clone(), upstream.clone());
                thread::spawn(move || proxy.relay(&client, &TcpStream::connect(upstream)?));
            }
        });
        Ok(address)
    }

    fn tally(&self) -> std::sync::MutexGuard<'_, Tally> {
        self.tally.lock().expect("nothing panics with it held")
    }

    /// The last request of a round lets them all go. A hedge is sent beside its first attempt,
    /// so it is no round of its own, and passes at once.
    fn hold(&self, request: &str) {
        let is_poll = request.contains("/latest HTTP");
        let target =
            request.lines().filter(|line| line.starts_with("GET") || line.starts_with("range"));
        let is_new =
            self.seen.lock().expect("nothing panics with it held").insert(target.collect());
        let mut tally = self.tally();
        if !is_new && !is_poll {
            tally.repeats += 1;
            return;
        }
        tally.requests += 1;
        tally.polls += u32::from(is_poll);
        let (round, number) = (tally.rounds, tally.requests);
        drop(tally);
        thread::sleep(SILENCE);
        let mut tally = self.tally();
        // A poll from before the count began can have the same number.
        if (tally.rounds, tally.requests) == (round, number) {
            tally.rounds += 1;
            self.released.notify_all();
        }
        drop(self.released.wait_while(tally, |tally| tally.rounds == round));
    }

    /// Readers send only `GET`s, one at a time on a connection, and each fits in a packet.
    fn relay(&self, mut client: &TcpStream, mut server: &TcpStream) -> io::Result<()> {
        client.set_nodelay(true)?;
        thread::scope(|scope| {
            scope.spawn(move || {
                let mut reply = vec![0; 64 << 10];
                while let Ok(length @ 1..) = server.read(&mut reply) {
                    self.tally().bytes += length as u64;
                    drop(client.write_all(&reply[..length]));
                }
            });
            let mut request = [0; 4096];
            while let Ok(length @ 1..) = client.read(&mut request) {
                self.hold(&String::from_utf8_lossy(&request[..length]));
                drop(server.write_all(&request[..length]));
            }
            server.shutdown(Shutdown::Both)
        })
    }
}
