//! Makes a real server pass for one that we cannot run, by changing what it is asked or answering in its place.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, JoinSet};

pub enum Quirk {
    /// Requests get the second text in place of the first. They are equally long, so no length has to change.
    Replace(&'static str, &'static str),
    /// A request with this text gets these bytes, and never reaches the server.
    Answer(&'static str, Vec<u8>),
}

pub struct Impostor {
    pub port: u16,
    task: AbortHandle,
}

impl Impostor {
    pub async fn before(server_port: u16, quirk: Quirk) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let port = listener.local_addr().unwrap().port();
        let quirk = Arc::new(quirk);
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, server_port, quirk.clone()));
            }
        });
        Self { port, task: task.abort_handle() }
    }
}

impl Drop for Impostor {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn relay(mut client: TcpStream, server_port: u16, quirk: Arc<Quirk>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(("127.0.0.1", server_port)).await?;
    loop {
        let mut request = Vec::with_capacity(1 << 16);
        let mut reply = Vec::with_capacity(1 << 16);
        let length = tokio::select! {
            length = client.read_buf(&mut request) => length?,
            length = server.read_buf(&mut reply) => length?,
        };
        if length == 0 {
            return Ok(());
        }
        match &*quirk {
            Quirk::Replace(text, replacement) => {
                while let Some(start) = find(text, &request) {
                    request[start..start + text.len()].copy_from_slice(replacement.as_bytes());
                }
            }
            Quirk::Answer(text, answer) if find(text, &request).is_some() => {
                request.clear();
                reply.extend(answer);
            }
            Quirk::Answer(..) => {}
        }
        server.write_all(&request).await?;
        client.write_all(&reply).await?;
    }
}

fn find(text: &str, bytes: &[u8]) -> Option<usize> {
    bytes.windows(text.len()).position(|window| window == text.as_bytes())
}
