//! Printing what tasks wrote: as it is, with each line labelled, or as JSON.

use std::io::{self, Write};

use allot_client::{
    client::{Client, pick},
    output::{JsonList, print},
};
use allot_common::{
    ids::JobId,
    states::Stream,
    text::printable,
    wire::client::{LogFilter, OutputChunk, Request},
};
use serde_json::json;

/// JSON joins consecutive chunks of one stream, up to this size, so that characters are not cut in two.
const MAX_JOINED_BYTES: usize = 8 << 20;

pub(super) struct TaskOutput {
    form: Form,
    streams_apart: bool,
}

enum Form {
    Raw,
    /// Per stream, the label of a line that has not ended yet.
    Labelled([Option<String>; 2]),
    Json(JsonList, Option<OutputChunk>),
}

impl TaskOutput {
    pub(super) fn new(json: bool, prefix: bool) -> Self {
        let form = match (json, prefix) {
            (true, _) => Form::Json(JsonList::default(), None),
            (false, true) => Form::Labelled([None, None]),
            (false, false) => Form::Raw,
        };
        Self { form, streams_apart: false }
    }

    /// Sends the tasks' standard error to ours.
    pub(super) fn keeping_streams_apart(self) -> Self {
        Self { streams_apart: true, ..self }
    }

    /// Prints what has been written so far, task by task.
    pub(super) async fn read(mut self, client: &mut Client, job: JobId, filter: LogFilter) -> anyhow::Result<()> {
        client.pages(&Request::Logs(job, filter), pick!(Output), |page| Ok(self.print(page)?)).await?;
        Ok(self.close()?)
    }

    pub(super) fn print(&mut self, mut page: Vec<OutputChunk>) -> io::Result<()> {
        page.retain(|chunk| !chunk.bytes.is_empty());
        if let Form::Json(list, held) = &mut self.form {
            return page.into_iter().try_for_each(|chunk| print_as_json(list, join(held, chunk)));
        }
        for run in page.chunk_by(|a, b| a.stream == b.stream) {
            let mut bytes = Vec::new();
            for chunk in run {
                match &mut self.form {
                    Form::Labelled(open) => label_lines(chunk, &mut open[chunk.stream as usize], &mut bytes),
                    _ => bytes.extend(&chunk.bytes),
                }
            }
            self.write(run[0].stream, &bytes)?;
        }
        Ok(())
    }

    fn write(&self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        if self.streams_apart && stream == Stream::Stderr { io::stderr().write_all(bytes) } else { print(bytes) }
    }

    pub(super) fn close(self) -> io::Result<()> {
        match self.form {
            Form::Raw => Ok(()),
            Form::Labelled(ref open) => {
                let mut unended = Stream::ALL.iter().filter(|stream| open[**stream as usize].is_some());
                unended.try_for_each(|stream| self.write(*stream, b"\n"))
            }
            Form::Json(mut list, held) => print_as_json(&mut list, held).and_then(|()| list.close()),
        }
    }
}

fn label_lines(chunk: &OutputChunk, open: &mut Option<String>, bytes: &mut Vec<u8>) {
    let rank = chunk.rank.map(|rank| format!(" rank {rank}")).unwrap_or_default();
    let label = format!("{}[{}]{rank}: ", printable(&chunk.group), chunk.index);
    for piece in chunk.bytes.split_inclusive(|byte| *byte == b'\n') {
        match open.take() {
            Some(open) if open == label => {}
            Some(_) => bytes.extend([b"\n", label.as_bytes()].concat()),
            None => bytes.extend(label.as_bytes()),
        }
        bytes.extend(piece);
        *open = (!piece.ends_with(b"\n")).then(|| label.clone());
    }
}

/// Adds a chunk to the one that is held if it continues it. Otherwise holds it instead, and gives the old one.
fn join(held: &mut Option<OutputChunk>, next: OutputChunk) -> Option<OutputChunk> {
    match held {
        Some(held) if held.source() == next.source() && held.bytes.len() < MAX_JOINED_BYTES => {
            held.bytes.extend(next.bytes);
            None
        }
        _ => held.replace(next),
    }
}

fn print_as_json(list: &mut JsonList, chunk: Option<OutputChunk>) -> io::Result<()> {
    let Some(OutputChunk { group, index, attempt, rank, stream, bytes, .. }) = chunk else { return Ok(()) };
    let text = String::from_utf8_lossy(&bytes);
    let mut item = json!({"group": group, "index": index, "attempt": attempt, "stream": stream, "text": text});
    rank.into_iter().for_each(|rank| item["rank"] = rank.into());
    list.extend(&[item])
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    pub(in crate::commands) fn chunk(index: i64, bytes: &[u8]) -> OutputChunk {
        OutputChunk {
            group: "g".into(),
            index,
            attempt: 1,
            rank: None,
            stream: Stream::Stdout,
            cursor: 0,
            offsets: 0..0,
            awaits_reader: false,
            bytes: bytes.into(),
        }
    }

    #[test]
    fn no_labelled_line_mixes_two_tasks() {
        let (mut open, mut bytes) = (None, Vec::new());
        for chunk in [chunk(1, b"a"), chunk(1, b"b\nc"), chunk(2, b"d\n"), chunk(1, b"e\n")] {
            label_lines(&chunk, &mut open, &mut bytes);
        }
        assert_eq!(bytes, b"g[1]: ab\ng[1]: c\ng[2]: d\ng[1]: e\n");
    }

    #[test]
    fn a_character_cut_between_chunks_is_joined() {
        let mut held = None;
        assert_eq!([join(&mut held, chunk(1, b"\xc3")), join(&mut held, chunk(1, b"\xa9"))], [None, None]);
        assert_eq!(join(&mut held, chunk(2, b"x")), Some(chunk(1, "é".as_bytes())));
    }
}
