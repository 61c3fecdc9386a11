//! Turns a file with a cart on each line into batches, in constant memory.

use std::io::{BufRead, BufReader, Read};

use anyhow::Context;
use encoding_rs_io::DecodeReaderBytesBuilder;
use tokio::sync::mpsc;

use super::batch::{Batch, OldCart};
use super::json_cart::JsonCart;
use super::recent_users::RecentUsers;
use crate::cart::{Limits, UserId};
use crate::clock;

/// Room for the largest cart, however it is spaced and escaped.
const MAX_LINE_BYTES: usize = 16 << 20;
/// How far back a repeated user is found. It is about the most that a set of 9 MB holds.
const RECENT_USERS: usize = 900_000;

/// A thread of its own reads the file, so that a slow pipe holds up no cart that is on its way.
pub struct FileBatches(mpsc::Receiver<anyhow::Result<Option<Batch>>>);

impl FileBatches {
    pub fn new(file: impl Read + Send + 'static, limits: Limits) -> Self {
        let (batches, receiver) = mpsc::channel(1);
        std::thread::spawn(move || {
            let text = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
            let mut reader = Reader::new(BufReader::new(text), limits);
            while batches.blocking_send(reader.next_batch()).is_ok() {}
        });
        Self(receiver)
    }

    pub async fn next(&mut self) -> anyhow::Result<Option<Batch>> {
        self.0.recv().await.context("the file's reader has stopped")?
    }
}

struct Reader<Text> {
    text: Text,
    limits: Limits,
    line_number: u64,
    is_at_end: bool,
    /// The user of the line before, and the cart unless it is bad. It waits, in case this line has the same user.
    previous: Option<(UserId, Option<OldCart>)>,
    recent_users: RecentUsers,
    batch: Batch,
}

impl<Text: BufRead> Reader<Text> {
    fn new(text: Text, limits: Limits) -> Self {
        let recent_users = RecentUsers::new(RECENT_USERS);
        Self { text, limits, line_number: 0, is_at_end: false, previous: None, recent_users, batch: Batch::default() }
    }

    fn next_batch(&mut self) -> anyhow::Result<Option<Batch>> {
        if self.is_at_end {
            return Ok(None);
        }
        while !self.is_at_end && !self.batch.is_full() {
            self.line_number += 1;
            self.read_line().with_context(|| format!("cannot read line {}", self.line_number))?;
        }
        Ok(Some(std::mem::take(&mut self.batch)))
    }

    fn read_line(&mut self) -> std::io::Result<()> {
        let mut line = Vec::new();
        self.text.by_ref().take(MAX_LINE_BYTES as u64).read_until(b'\n', &mut line)?;
        if line.is_empty() {
            self.is_at_end = true;
            self.pass_on_previous();
        } else if line.len() == MAX_LINE_BYTES && !line.ends_with(b"\n") {
            self.text.skip_until(b'\n')?;
            self.complain("it is over 16 MiB, and must be just one cart; `jq -c '.[]'` puts each of a list on a line");
        } else if !line.trim_ascii().is_empty()
            && let Err(rule) = self.take_cart(line.trim_ascii_end())
        {
            self.complain(&rule);
        }
        Ok(())
    }

    fn take_cart(&mut self, line: &[u8]) -> Result<(), String> {
        let json = JsonCart::parse(line)?;
        let user = json.user_id.clone();
        let of_user = |rule: &str| format!("user {:?}: {rule}", user.as_ref());
        if let Some((_, cart)) = self.previous.as_mut().filter(|(previous, _)| *previous == user) {
            *cart = None;
            return Err(of_user("the line before has this user too; put all of a user's items on one line"));
        }
        self.pass_on_previous();
        self.previous = Some((user.clone(), None));
        if !self.recent_users.insert(&user) {
            return Err(of_user(
                "an earlier line has this user too; put all of a user's items on one line, and import with --refresh",
            ));
        }
        let cart = json.into_cart(self.limits, clock::now()).map_err(|rule| of_user(&rule))?;
        self.previous = Some((user, Some(OldCart { cart, rows: 1 })));
        Ok(())
    }

    fn pass_on_previous(&mut self) {
        if let Some((_, Some(cart))) = self.previous.take() {
            self.batch.push(cart);
        }
    }

    fn complain(&mut self, rule: &str) {
        self.batch.report.complain(1, format!("bad line {}: {rule}", self.line_number));
    }
}
