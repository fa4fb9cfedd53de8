//! A TCP proxy that makes network faults. Point a worker or client at it with `--master`.

use std::{
    io::{Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{
        Arc, Condvar, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    thread,
};

/// Forwards connections to one address until it is dropped.
pub(crate) struct Proxy {
    pub(crate) address: SocketAddr,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    mode: Mode,
    sockets: Vec<TcpStream>,
    connections: usize,
    black_hole_after: Option<usize>,
    drop_reply_after: Option<usize>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Mode {
    #[default]
    Pass,
    Cut,
    BlackHole,
    Dropped,
}

impl Proxy {
    pub(crate) fn to(target: SocketAddr) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { address: listener.local_addr().unwrap(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for dialler in listener.incoming().flatten() {
                let mut state = shared.state.lock().unwrap();
                state.connections += 1;
                match state.mode {
                    Mode::Dropped => return,
                    Mode::Cut => {}
                    Mode::Pass | Mode::BlackHole => link(&shared, &mut state, dialler, target),
                }
            }
        });
        proxy
    }

    /// Closes every connection, and each new one at once.
    pub(crate) fn cut(&self) {
        self.set(Mode::Cut);
    }

    /// Passes nothing on, not even a close. What was held back arrives after [`Self::heal`].
    pub(crate) fn black_hole(&self) {
        self.set(Mode::BlackHole);
    }

    /// Becomes a black hole when a dialler has sent this many bytes.
    pub(crate) fn black_hole_after(&self, bytes: usize) {
        self.shared.state.lock().unwrap().black_hole_after = Some(bytes);
    }

    pub(crate) fn heal(&self) {
        self.set(Mode::Pass);
    }

    /// Once only: when a dialler has sent this many bytes, closes its connection instead of passing the reply.
    /// TLS hides where a request starts, so make the request much larger than the handshake's 2 KiB.
    pub(crate) fn drop_reply_after(&self, bytes: usize) {
        self.shared.state.lock().unwrap().drop_reply_after = Some(bytes);
    }

    /// How often it has been dialled.
    pub(crate) fn connections(&self) -> usize {
        self.shared.state.lock().unwrap().connections
    }

    fn set(&self, mode: Mode) {
        let mut state = self.shared.state.lock().unwrap();
        state.mode = mode;
        if matches!(mode, Mode::Cut | Mode::Dropped) {
            state.sockets.drain(..).for_each(|socket| drop(socket.shutdown(Shutdown::Both)));
        }
        self.shared.changed.notify_all();
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.set(Mode::Dropped);
        // Wakes the thread that accepts.
        TcpStream::connect(self.address).ok();
    }
}

fn link(shared: &Arc<Shared>, state: &mut State, dialler: TcpStream, target: SocketAddr) {
    let Ok(server) = TcpStream::connect(target) else { return };
    let sent = Arc::new(AtomicUsize::new(0));
    for (from, to, is_reply) in [(&dialler, &server, false), (&server, &dialler, true)] {
        to.set_nodelay(true).ok();
        let (shared, sent, from, to) =
            (shared.clone(), sent.clone(), from.try_clone().unwrap(), to.try_clone().unwrap());
        thread::spawn(move || pump(&shared, from, to, &sent, is_reply));
    }
    state.sockets.extend([dialler, server]);
}

fn pump(shared: &Shared, mut from: TcpStream, mut to: TcpStream, sent: &AtomicUsize, is_reply: bool) {
    let mut buffer = vec![0; 64 << 10];
    loop {
        let count = from.read(&mut buffer).unwrap_or(0);
        let so_far = sent.fetch_add(if is_reply { 0 } else { count }, Ordering::SeqCst);
        let mut state = shared.state.lock().unwrap();
        if state.black_hole_after.take_if(|bytes| so_far >= *bytes).is_some() {
            state.mode = Mode::BlackHole;
        }
        state = shared.changed.wait_while(state, |s| s.mode == Mode::BlackHole).unwrap();
        let dropped = state.drop_reply_after.take_if(|bytes| is_reply && so_far >= *bytes).is_some();
        drop(state);
        if count == 0 || dropped || to.write_all(&buffer[..count]).is_err() {
            to.shutdown(Shutdown::Both).ok();
            return;
        }
    }
}
