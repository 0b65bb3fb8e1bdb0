//! A service whose requests are known: HTTP on a port, a store that speaks Redis's protocol on the
//! next one and on `store.sock`, and HTTP through io_uring on the third.

use std::fs::File;
use std::io::{BufRead, BufReader, IoSlice, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::os::unix::net::{UnixListener, UnixStream};
use std::sync::{Barrier, Mutex, mpsc};
use std::thread;
use std::time::Duration;

use crate::ring::Ring;

pub const REPLY: &[u8] = b"HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nok\n";
const STORE: &str = "store.sock";
const FILE_BYTES: usize = 100_000;
const SLOW: Duration = Duration::from_millis(300);

/// Work for the pool, as the channel on which to say that it is done.
type Job = mpsc::Sender<()>;

/// Serves until its standard input ends.
pub fn serve(port: u16) {
    let [web, store, ring] =
        [0, 1, 2].map(|offset| TcpListener::bind(("127.0.0.1", port + offset)).unwrap());
    let local_store = UnixListener::bind(STORE).unwrap();
    let (pool, jobs) = mpsc::channel::<Job>();
    thread::spawn(move || jobs.iter().for_each(|job| work_in_pool(&job)));
    thread::spawn(move || serve_each(web.incoming(), |client| serve_http(client, &pool)));
    thread::spawn(move || serve_each(store.incoming(), serve_store));
    thread::spawn(move || serve_each(local_store.incoming(), serve_store));
    thread::spawn(move || serve_each(ring.incoming(), serve_through_ring));
    println!("ready");
    std::io::stdin().lines().for_each(drop);
}

/// Gives each connection a thread.
fn serve_each<S: Send>(
    clients: impl Iterator<Item = std::io::Result<S>>,
    serve: impl Fn(S) + Sync,
) {
    let serve = &serve;
    thread::scope(|scope| {
        for client in clients.flatten() {
            scope.spawn(move || serve(client));
        }
    });
}

fn serve_http(mut client: TcpStream, pool: &mpsc::Sender<Job>) {
    client.set_nodelay(true).unwrap();
    let mut lines = BufReader::new(client.try_clone().unwrap()).lines().map_while(Result::ok);
    while let Some(first) = lines.next() {
        lines.find(String::is_empty);
        match first.split([' ', '?']).nth(1).unwrap() {
            "/vectors" => {
                let parts: Vec<_> = REPLY.chunks(10).map(IoSlice::new).collect();
                assert_eq!(client.write_vectored(&parts).unwrap(), REPLY.len());
                continue;
            }
            "/file" => {
                send_file(&mut client);
                continue;
            }
            "/cart" => load_cart(),
            "/slow" => be_slow(),
            "/pool" => ask_pool(pool),
            "/mutex" => contend(),
            "/stuck" => {
                println!("stuck");
                thread::sleep(Duration::from_secs(600));
            }
            _ => {}
        }
        client.write_all(REPLY).unwrap();
    }
}

fn send_file(client: &mut TcpStream) {
    let head = format!("HTTP/1.1 200 OK\r\nContent-Length: {FILE_BYTES}\r\n\r\n");
    client.write_all(head.as_bytes()).unwrap();
    let file = File::open("/proc/self/exe").unwrap();
    let mut left = FILE_BYTES;
    while left > 0 {
        left -= rustix::fs::sendfile(&*client, &file, None, left).unwrap();
    }
}

fn load_cart() {
    let mut store = UnixStream::connect(STORE).unwrap();
    for _ in 0..3 {
        store.write_all(b"*2\r\n$3\r\nGET\r\n$4\r\nitem\r\n").unwrap();
        store.read_exact(&mut [0; 8]).unwrap();
    }
}

/// Waits, and leaves a frame in its caller: the work after the sleep prevents a tail call.
#[inline(always)]
fn wait_here() {
    thread::sleep(SLOW);
    std::hint::black_box(());
}

#[inline(never)]
fn be_slow() {
    wait_here();
}

#[inline(never)]
fn ask_pool(pool: &mpsc::Sender<Job>) {
    let (job, done) = mpsc::channel();
    pool.send(job).unwrap();
    done.recv().unwrap();
}

#[inline(never)]
fn work_in_pool(job: &Job) {
    wait_here();
    job.send(()).unwrap();
}

#[inline(never)]
fn contend() {
    let mutex = Mutex::new(());
    let taken = Barrier::new(2);
    thread::scope(|scope| {
        scope.spawn(|| hold_mutex(&mutex, &taken));
        taken.wait();
        drop(mutex.lock().unwrap());
    });
}

#[inline(never)]
fn hold_mutex(mutex: &Mutex<()>, taken: &Barrier) {
    let _held = mutex.lock().unwrap();
    taken.wait();
    wait_here();
}

/// Answers commands of two words: `GET` with a value, and any other with an error.
fn serve_store<S>(client: S)
where
    for<'a> &'a S: Read + Write,
{
    let mut lines = BufReader::new(&client).lines().map_while(Result::ok);
    while let Some(command) = lines.nth(2) {
        lines.nth(1);
        let reply = if command == "GET" { "$2\r\nok\r\n" } else { "-ERR no\r\n" };
        (&client).write_all(reply.as_bytes()).unwrap();
    }
}

fn serve_through_ring(client: TcpStream) {
    let mut ring = Ring::new();
    while ring.transfer(Ring::RECEIVE, &client, &mut [0; 1024]) > 0 {
        ring.transfer(Ring::SEND, &client, &mut REPLY.to_vec());
    }
}
