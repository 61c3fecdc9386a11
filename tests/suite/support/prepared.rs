//! Follows one connection's prepared statements, because MySQL is sent the text of each only once.

use std::collections::HashMap;

const COM_STMT_PREPARE: u8 = 0x16;
const COM_STMT_EXECUTE: u8 = 0x17;
/// Three bytes of length, and the packet's number in its exchange.
const HEADER: usize = 4;

#[derive(Default)]
pub struct PreparedStatements {
    awaiting_id: Option<Vec<u8>>,
    by_id: HashMap<u32, Vec<u8>>,
}

impl PreparedStatements {
    /// The request as text. A prepared statement shows each time that it runs, and not when it is prepared.
    pub fn spell_out(&mut self, mut request: &[u8]) -> String {
        let mut spelled = Vec::new();
        while let &[low, middle, high, 0, ..] = request {
            let length = HEADER + u32::from_le_bytes([low, middle, high, 0]) as usize;
            let (packet, rest) = request.split_at(length.min(request.len()));
            request = rest;
            match &packet[HEADER..] {
                [COM_STMT_PREPARE, text @ ..] => {
                    self.awaiting_id = Some(text.to_vec());
                    continue;
                }
                [COM_STMT_EXECUTE, rest @ ..] => {
                    spelled.extend(statement_id(rest).and_then(|id| self.by_id.get(&id)).into_iter().flatten());
                }
                _ => {}
            }
            spelled.extend(packet);
        }
        spelled.extend(request);
        String::from_utf8_lossy(&spelled).into_owned()
    }

    pub fn note_reply(&mut self, reply: &[u8]) {
        if let Some(text) = self.awaiting_id.take()
            && let Some([0, rest @ ..]) = reply.get(HEADER..)
            && let Some(id) = statement_id(rest)
        {
            self.by_id.insert(id, text);
        }
    }
}

fn statement_id(bytes: &[u8]) -> Option<u32> {
    bytes.first_chunk().copied().map(u32::from_le_bytes)
}

#[test]
fn a_prepared_statement_shows_when_it_runs() {
    let mut statements = PreparedStatements::default();
    assert_eq!(statements.spell_out(b"\x05\0\0\0\x16DO ?"), "");
    statements.note_reply(b"\x0c\0\0\x01\0\x07\0\0\0");
    assert!(statements.spell_out(b"\x05\0\0\0\x17\x07\0\0\0").contains("DO ?"));
    assert!(!statements.spell_out(b"\x05\0\0\0\x17\x08\0\0\0").contains("DO ?"));
    assert_eq!(statements.spell_out(b"*1\r\n$4\r\nPING\r\n"), "*1\r\n$4\r\nPING\r\n");
}
