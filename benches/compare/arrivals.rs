//! Sends requests at set times, whether or not earlier ones have been answered.
//!
//! Each connection has a thread that sleeps until its next request is due. tokio's timers tick once a millisecond,
//! which would add to every latency, and bunch the requests that commits are meant to gather.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use std::{io, iter, process, thread};

use crate::figures::cpu_micros;

/// Time for every thread to start before the first request is due.
const HEAD_START: Duration = Duration::from_millis(100);
const TIMEOUT: Duration = Duration::from_secs(10);

pub struct Arrival {
    /// From the start of the run.
    due: Duration,
    request: String,
}

impl Arrival {
    /// Times that are drawn evenly and then sorted are those of a Poisson process with this many arrivals.
    pub fn at_random(requests: Vec<String>, period: Duration) -> Vec<Self> {
        let mut times: Vec<_> = requests.iter().map(|_| period.mul_f64(rand::random())).collect();
        times.sort_unstable();
        iter::zip(times, requests).map(|(due, request)| Self { due, request }).collect()
    }
}

pub struct Answer {
    /// From when the request was due, so a wait for a free connection counts.
    pub latency: Duration,
    pub succeeded: bool,
}

pub struct Sent {
    pub answers: Vec<Answer>,
    pub elapsed: Duration,
    pub cpu_micros: f64,
}

/// Each request goes to a random address. The connections are shared evenly between the addresses.
pub fn send(arrivals: Vec<Arrival>, addresses: &[String], connections: usize) -> Sent {
    let mut shares: Vec<_> = addresses.iter().map(|_| Vec::new()).collect();
    for arrival in arrivals {
        shares[rand::random_range(0..addresses.len())].push(arrival);
    }
    let queues: Vec<_> = shares.into_iter().map(|share| Mutex::new(share.into_iter())).collect();
    let routes = iter::zip(addresses, &queues).cycle().take(connections);
    let connections: Vec<_> = routes.map(|(address, queue)| (Connection::open(address), queue)).collect();

    let cpu_before = cpu_micros(process::id());
    let start = Instant::now() + HEAD_START;
    let answers = thread::scope(|scope| {
        let mut threads = Vec::new();
        for (mut connection, queue) in connections {
            let arrivals = iter::from_fn(|| queue.lock().unwrap().next());
            let answers = arrivals.map(move |arrival| connection.send_at(start + arrival.due, &arrival.request));
            threads.push(scope.spawn(|| answers.collect::<Vec<_>>()));
        }
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    Sent { answers, elapsed: start.elapsed(), cpu_micros: cpu_micros(process::id()) - cpu_before }
}

struct Connection(BufReader<TcpStream>);

impl Connection {
    fn open(address: &str) -> Self {
        let stream = TcpStream::connect(address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(TIMEOUT)).unwrap();
        Self(BufReader::new(stream))
    }

    fn send_at(&mut self, due: Instant, request: &str) -> Answer {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        self.0.get_mut().write_all(request.as_bytes()).unwrap();
        let status = self.read_reply().expect("a request got no reply");
        Answer { latency: due.elapsed(), succeeded: (200..300).contains(&status) }
    }

    /// Returns its status.
    fn read_reply(&mut self) -> anyhow::Result<u16> {
        let mut head = Vec::with_capacity(512);
        while !head.ends_with(b"\r\n\r\n") {
            anyhow::ensure!(self.0.read_until(b'\n', &mut head)? > 0, "the connection was closed");
        }
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut reply = httparse::Response::new(&mut headers);
        reply.parse(&head)?;
        let length = match reply.headers.iter().find(|header| header.name.eq_ignore_ascii_case("content-length")) {
            Some(header) => str::from_utf8(header.value)?.parse()?,
            None if reply.code == Some(204) => 0,
            None => anyhow::bail!("the reply does not give its length"),
        };
        io::copy(&mut self.0.by_ref().take(length), &mut io::sink())?;
        Ok(reply.code.unwrap())
    }
}
