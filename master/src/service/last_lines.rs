//! Passing on only the last lines of each stream of output.

use std::collections::{BTreeMap, VecDeque};

use allot_common::{
    failure::Failure,
    wire::client::{OutputChunk, OutputSource, Response},
};

use super::Sink;
use crate::store::output::PAGE;

/// Holds output back until it is flushed. What comes after that passes whole.
pub(super) struct LastLines<'a, S> {
    sink: &'a mut S,
    /// None once it has been flushed.
    lines: Option<usize>,
    /// Whether streams come one after another, so that only the latest need be held.
    in_turn: bool,
    held: BTreeMap<OutputSource, End>,
}

/// The end of one stream.
#[derive(Default)]
struct End {
    chunks: VecDeque<OutputChunk>,
    breaks: usize,
}

fn breaks(chunk: &OutputChunk) -> usize {
    chunk.bytes.iter().filter(|byte| **byte == b'\n').count()
}

impl End {
    fn add(&mut self, chunk: OutputChunk, lines: usize) {
        self.breaks += breaks(&chunk);
        self.chunks.push_back(chunk);
        while let Some(first) = self.chunks.pop_front_if(|first| self.breaks - breaks(first) > lines) {
            self.breaks -= breaks(&first);
        }
    }

    /// A chunk that loses all its bytes stays, for the sake of its cursor.
    fn cut(mut self, lines: usize) -> VecDeque<OutputChunk> {
        let is_open = self.chunks.iter().rev().find_map(|chunk| chunk.bytes.last()).is_some_and(|last| *last != b'\n');
        let mut surplus = (self.breaks + usize::from(is_open)).saturating_sub(lines);
        for chunk in &mut self.chunks {
            let dropped: usize =
                chunk.bytes.split_inclusive(|byte| *byte == b'\n').take(surplus).map(<[u8]>::len).sum();
            surplus = surplus.saturating_sub(breaks(chunk));
            chunk.bytes.drain(..dropped);
        }
        self.chunks
    }
}

impl<'a, S: Sink> LastLines<'a, S> {
    pub(super) fn new(sink: &'a mut S, lines: Option<u32>, in_turn: bool) -> Self {
        Self { sink, lines: lines.map(|lines| lines as usize), in_turn, held: BTreeMap::new() }
    }

    /// Sends what it holds.
    pub(super) async fn release(&mut self) -> Result<(), Failure> {
        let ends = std::mem::take(&mut self.held).into_values();
        let mut chunks = Vec::from_iter(ends.flat_map(|end| end.cut(self.lines.unwrap_or(usize::MAX))));
        chunks.sort_by_key(|chunk| chunk.cursor);
        for page in chunks.chunks(PAGE as usize) {
            self.sink.push(Response::Output(page.into())).await?;
        }
        Ok(())
    }
}

impl<S: Sink> Sink for LastLines<'_, S> {
    async fn push(&mut self, response: Response) -> Result<(), Failure> {
        let (lines, page) = match (self.lines, response) {
            (Some(lines), Response::Output(page)) => (lines, page),
            (_, response) => return self.sink.push(response).await,
        };
        for chunk in page {
            let source = chunk.source();
            if self.in_turn && !self.held.contains_key(&source) {
                self.release().await?;
            }
            self.held.entry(source).or_default().add(chunk, lines);
        }
        Ok(())
    }

    async fn flush(&mut self) -> Result<(), Failure> {
        self.release().await?;
        self.lines = None;
        self.sink.flush().await
    }
}

#[cfg(test)]
mod tests {
    use allot_common::states::Stream;

    use super::*;

    #[test]
    fn the_last_lines_are_the_same_however_the_stream_is_split() {
        for text in ["a\nbb\n\nccc\n", "a\nbb\nopen", "\n\n", "x"] {
            for (size, lines) in (1..5).flat_map(|size| (0..6).map(move |lines| (size, lines))) {
                let mut end = End::default();
                for bytes in text.as_bytes().chunks(size).map(Vec::from) {
                    let (group, stream, offsets) = (String::new(), Stream::Stdout, 0..0);
                    let chunk = OutputChunk {
                        group,
                        index: 0,
                        attempt: 1,
                        rank: None,
                        stream,
                        cursor: 0,
                        offsets,
                        awaits_reader: false,
                        bytes,
                    };
                    end.add(chunk, lines);
                }
                let all = Vec::from_iter(text.split_inclusive('\n'));
                let kept = Vec::from_iter(end.cut(lines).into_iter().flat_map(|chunk| chunk.bytes));
                assert_eq!(kept, all[all.len().saturating_sub(lines)..].concat().as_bytes(), "{text:?} {size} {lines}");
            }
        }
    }
}
