//! Following output as it arrives: each byte once, lines whole, and at the pace of whoever reads it.

use std::{collections::BTreeMap, mem, ops::Range, time::Duration};

use allot_client::client::Client;
use allot_common::{
    failure::{Failure, FailureKind},
    ids::JobId,
    states::Stream,
    wire::client::{LogFilter, OutputChunk, OutputSource, Request, Response},
};
use tokio::{sync::watch, task::spawn_blocking, time::timeout};

use super::task_output::TaskOutput;

/// A line that is longer than this is printed in parts.
const MAX_LINE_BYTES: usize = 16 << 20;
/// How often the master hears that a reader is still there. A run that ends sooner needs no second connection.
const REMINDER: Duration = Duration::from_secs(2);

/// What to follow.
pub(super) struct Following {
    pub(super) job: JobId,
    pub(super) filter: LogFilter,
    /// Whether it is the output of more than one task, or of a gang's members.
    pub(super) shared: bool,
    /// Whether the job's tasks wait for this reader.
    pub(super) paces: bool,
}

/// One stream of one attempt.
#[derive(Default)]
struct Source {
    /// Where its next chunk starts, if nothing was cut.
    next: u64,
    /// The start of a line that has not ended yet.
    held: Option<OutputChunk>,
}

#[derive(Default)]
struct Sources {
    sources: BTreeMap<OutputSource, Source>,
    lost_bytes: u64,
}

impl Following {
    /// Prints until the tasks have ended, across restarts of the master. Gives the number of bytes that were cut.
    pub(super) async fn print(self, client: &mut Client, output: TaskOutput) -> anyhow::Result<u64> {
        let (printed, progress) = watch::channel(0..0);
        let (pacer, job) = (self.paces.then(|| client.another()), self.job);
        let pacing = async {
            match pacer {
                Some(client) => Ok(pace(client, job, progress).await?),
                None => Ok(()),
            }
        };
        Ok(tokio::try_join!(self.relay(client, output, printed), pacing)?.0)
    }

    async fn relay(
        self,
        client: &mut Client,
        output: TaskOutput,
        printed: watch::Sender<Range<u64>>,
    ) -> anyhow::Result<u64> {
        let (mut sources, mut output) = (Sources::default(), Some(output));
        let take = async |response, request: &mut Request| {
            let (Response::Output(page), Request::Logs(_, filter)) = (response, request) else { return Ok(()) };
            filter.follow_after = page.last().map(|chunk| chunk.cursor).or(filter.follow_after);
            let awaited = Vec::from_iter(page.iter().filter(|chunk| chunk.awaits_reader).map(|chunk| chunk.cursor));
            let page = page.into_iter().filter_map(|chunk| sources.pass(chunk, self.shared)).collect();
            if let Some(mut printer) = output.take() {
                // On another thread, so that Ctrl-C works while the reader is slow.
                output = Some(spawn_blocking(move || printer.print(page).map(|()| printer)).await??);
            }
            if let (Some(first), Some(last)) = (awaited.first(), awaited.last()) {
                printed.send_modify(|span| *span = if span.end == 0 { first - 1 } else { span.start }..*last);
            }
            Ok(())
        };
        client.watch(Request::Logs(self.job, LogFilter { follow_after: Some(0), ..self.filter }), take).await?;
        if let Some(mut output) = output {
            output.print(sources.sources.into_values().filter_map(|source| source.held).collect())?;
            output.close()?;
        }
        Ok(sources.lost_bytes)
    }
}

/// Tells the master what has been printed, until all has been.
async fn pace(mut client: Client, job: JobId, mut printed: watch::Receiver<Range<u64>>) -> Result<(), Failure> {
    let mut told = 0;
    while !matches!(timeout(REMINDER, printed.changed()).await, Ok(Err(_))) {
        let span = printed.borrow_and_update().clone();
        let tell = async |client: &mut Client| {
            // After a failure the master may be a new one, which has to hear all of it.
            let from = mem::take(&mut told).max(span.start);
            client.tell(&Request::Printed(job, from..span.end)).await.map(|()| told = span.end)
        };
        // A store that cannot be read for now must not end the run.
        match client.patiently(tell).await {
            Err(failure) if failure.kind != FailureKind::Unavailable => return Err(failure),
            _ => {}
        }
    }
    Ok(())
}

impl Sources {
    /// What may be printed now that this chunk has come. In a `shared` stream that is whole lines.
    fn pass(&mut self, mut chunk: OutputChunk, shared: bool) -> Option<OutputChunk> {
        let source = self.sources.entry(chunk.source()).or_default();
        self.lost_bytes += chunk.offsets.start.saturating_sub(mem::replace(&mut source.next, chunk.offsets.end));
        // Progress bars redraw their line on standard error.
        let ends_line = |byte: &u8| *byte == b'\n' || (*byte == b'\r' && chunk.stream == Stream::Stderr);
        let rest = match chunk.bytes.iter().rposition(ends_line) {
            _ if !shared || chunk.offsets.is_empty() => Vec::new(),
            Some(end) => chunk.bytes.split_off(end + 1),
            None => {
                let bytes = mem::take(&mut chunk.bytes);
                source.held.get_or_insert(chunk).bytes.extend(bytes);
                return source.held.take_if(|held| held.bytes.len() > MAX_LINE_BYTES);
            }
        };
        let next =
            (!rest.is_empty()).then(|| OutputChunk { bytes: rest, group: chunk.group.clone(), offsets: 0..0, ..chunk });
        if let Some(held) = mem::replace(&mut source.held, next) {
            chunk.bytes.splice(..0, held.bytes);
        }
        Some(chunk)
    }
}

#[cfg(test)]
mod tests {
    use super::{super::task_output::tests::chunk, *};

    fn printed(shared: bool, pieces: &[(i64, u64, &str)]) -> (Vec<String>, u64) {
        let mut sources = Sources::default();
        let passed = pieces.iter().filter_map(|(index, at, text)| {
            sources.pass(OutputChunk { offsets: *at..at + text.len() as u64, ..chunk(*index, text.as_bytes()) }, shared)
        });
        (passed.map(|chunk| String::from_utf8(chunk.bytes).unwrap()).collect(), sources.lost_bytes)
    }

    #[test]
    fn a_shared_stream_gets_whole_lines_and_a_last_one_when_its_task_ends() {
        let pieces = [(1, 0, "a"), (2, 0, "x\ny"), (1, 1, "b"), (1, 2, "c\nd"), (2, 3, ""), (1, 5, "\n")];
        assert_eq!(printed(true, &pieces), (["x\n", "abc\n", "y", "d\n"].map(String::from).into(), 0));
    }

    #[test]
    fn a_lone_task_passes_at_once_and_a_gap_is_counted() {
        assert_eq!(printed(false, &[(1, 0, "a"), (1, 8, "b")]), (["a", "b"].map(String::from).into(), 7));
    }
}
