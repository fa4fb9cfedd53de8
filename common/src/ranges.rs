//! The two range syntaxes: Slurm's for `--array`, OpenCue's for `--frames`.

use crate::{
    failure::Failure,
    limits::{MAX_RANGE_PIECES, MAX_TASKS},
    refuse,
    sequence::{Run, Sequence},
    text::excerpt,
};

/// Keeps all arithmetic on indices far from overflow.
const MAX_INDEX: i64 = 1 << 53;
const ARRAYS: &str = "1-100, 1,5,9-12, 0-100:5 or 1-100%4";
const FRAMES: &str = "1-100, 1,5,9-12, 1-100x2, 1-100y3 or 1-100:8";

/// How many more pieces ranges may have. A run is one piece; where values must be listed, each of them is.
pub(crate) struct Allowance(u64);

impl Allowance {
    /// For a new job, or a selection.
    pub(crate) const NEW: Self = Self(MAX_RANGE_PIECES);
    /// For a job that has been accepted.
    pub(crate) const UNLIMITED: Self = Self(u64::MAX);

    fn spend(&mut self, pieces: u64) -> Result<(), Failure> {
        let Some(left) = self.0.checked_sub(pieces) else {
            refuse!(
                "it is past the limit of 1 million pieces to a job, where each part between commas is one, and \
                 each frame if parts with gaps overlap or interleave; split it into several jobs"
            )
        };
        self.0 = left;
        Ok(())
    }
}

/// The cap at the end of `1-100%4`.
pub(crate) fn array_cap(text: &str) -> Result<Option<u32>, Failure> {
    split_cap(text).map(|(_, cap)| cap).map_err(|failure| explain(failure, text, ARRAYS))
}

fn split_cap(text: &str) -> Result<(&str, Option<u32>), Failure> {
    let Some((list, cap)) = text.split_once('%') else { return Ok((text, None)) };
    match cap.trim().parse() {
        Ok(cap @ 1..) => Ok((list, Some(cap))),
        _ => refuse!("a number of tasks, 1 or more, must follow `%`"),
    }
}

/// Parses `1,5,9-12`, `0-100:5` or `1-100%4`.
pub(crate) fn parse_array(text: &str, allowance: &mut Allowance) -> Result<Sequence, Failure> {
    let parsed = split_cap(text).and_then(|(list, _)| parse_list(list, allowance, add_indices));
    parsed.map_err(|failure| explain(failure, text, ARRAYS))
}

/// Parses `1-100`, `1-8x2`, `1-10y3` or `1-10:5`, and lists of those.
pub(crate) fn parse_frames(text: &str, allowance: &mut Allowance) -> Result<Sequence, Failure> {
    let frames = parse_list(text, allowance, add_frames).map_err(|failure| explain(failure, text, FRAMES))?;
    if frames.len() == 0 {
        refuse!("bad range `{}`: it holds no frames", excerpt(text));
    }
    Ok(frames)
}

fn parse_list(
    list: &str,
    allowance: &mut Allowance,
    add: fn(&mut Runs, &str) -> Result<(), Failure>,
) -> Result<Sequence, Failure> {
    let mut runs = Runs { runs: Vec::new(), total: 0, allowance };
    list.split(',').try_for_each(|part| add(&mut runs, part))?;
    let Runs { runs, total, allowance } = runs;
    if let Some(sequence) = Sequence::compact(&runs) {
        return Ok(sequence);
    }
    allowance.spend(total.saturating_sub(runs.len() as u64))?;
    Ok(Sequence::listed(&runs))
}

fn add_indices(runs: &mut Runs, part: &str) -> Result<(), Failure> {
    let (span, step) = part.split_once(':').unwrap_or((part, "1"));
    let ((first, last), step) = (bounds(span)?, number(step)?);
    if first < 0 || last < first || step < 1 {
        refuse!("indices count up from 0 or more, by a step of 1 or more");
    }
    runs.add(first, last, step)
}

fn add_frames(runs: &mut Runs, part: &str) -> Result<(), Failure> {
    let (span, modifier) = part.split_at(part.find(['x', 'y', ':']).unwrap_or(part.len()));
    let (first, last) = bounds(span)?;
    let direction = if last < first { -1 } else { 1 };
    let Some((kind, step)) = modifier.split_at_checked(1) else {
        return runs.add(first, last, direction);
    };
    let step = number(step)?;
    if step == 0 || (step.signum() != direction && first != last) {
        refuse!("a step of {step} never gets from {first} to {last}");
    }
    match kind {
        "x" => runs.add(first, last, step),
        "y" if step.abs() == 1 => refuse!("`y1` leaves out every frame"),
        "y" if first == last => Ok(()),
        "y" => {
            let count = first.abs_diff(last) - first.abs_diff(last) / step.unsigned_abs();
            within_limit(count)?;
            let stretch = u32::try_from(step.abs() - 1).unwrap_or(u32::MAX);
            runs.count_in(Run { first: first + direction, step: direction, count: count as u32, stretch })
        }
        _ => {
            // The passes repeat frames, so only the last, which has them all, counts towards the total.
            let mut step = step;
            while step.abs() > 1 {
                runs.push(run(first, last, step)?)?;
                step /= 2;
            }
            runs.add(first, last, step)
        }
    }
}

struct Runs<'a> {
    runs: Vec<Run>,
    total: u64,
    allowance: &'a mut Allowance,
}

impl Runs<'_> {
    fn add(&mut self, first: i64, last: i64, step: i64) -> Result<(), Failure> {
        self.count_in(run(first, last, step)?)
    }

    fn count_in(&mut self, run: Run) -> Result<(), Failure> {
        self.total += u64::from(run.count);
        within_limit(self.total)?;
        self.push(run)
    }

    fn push(&mut self, run: Run) -> Result<(), Failure> {
        self.allowance.spend(1).map(|()| self.runs.push(run))
    }
}

fn run(first: i64, last: i64, step: i64) -> Result<Run, Failure> {
    let count = ((last - first) / step + 1) as u64;
    within_limit(count)?;
    Ok(Run::unbroken(first, step, count as u32))
}

fn within_limit(count: u64) -> Result<(), Failure> {
    if count > MAX_TASKS {
        refuse!("it is past the limit of 10 million tasks to a job");
    }
    Ok(())
}

/// Splits `A-B` or `A`, where either number may be negative.
fn bounds(span: &str) -> Result<(i64, i64), Failure> {
    let span = span.trim();
    match span.match_indices('-').find(|(at, _)| *at > 0) {
        Some((at, _)) => Ok((number(&span[..at])?, number(&span[at + 1..])?)),
        None => number(span).map(|only| (only, only)),
    }
}

fn number(text: &str) -> Result<i64, Failure> {
    match text.trim().parse::<i64>() {
        Ok(value) if (-MAX_INDEX..=MAX_INDEX).contains(&value) => Ok(value),
        Ok(_) => refuse!("`{text}` is too large"),
        Err(_) if text.trim().is_empty() => refuse!("a number is missing"),
        Err(_) => refuse!("`{}` is not a whole number", excerpt(text)),
    }
}

fn explain(failure: Failure, text: &str, examples: &str) -> Failure {
    Failure::bad_input(format!("bad range `{}`: {failure}; ranges look like {examples}", excerpt(text)))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn listed(sequence: &Sequence) -> Vec<i64> {
        let values: Vec<i64> = (0..sequence.len()).filter_map(|position| sequence.value(position)).collect();
        for (value, position) in values.iter().zip(0..) {
            assert_eq!(sequence.position(*value), Some(position));
        }
        values
    }

    #[test]
    fn frames_in_running_order() {
        let cases: [(&str, &[i64]); 8] = [
            ("1-8x2", &[1, 3, 5, 7]),
            ("8-1x-2", &[8, 6, 4, 2]),
            ("6-2", &[6, 5, 4, 3, 2]),
            ("-2--4", &[-2, -3, -4]),
            ("1-10y3", &[2, 3, 5, 6, 8, 9]),
            ("1-10:5", &[1, 6, 3, 5, 7, 9, 2, 4, 8, 10]),
            ("1-3,4-2", &[1, 2, 3, 4]),
            (" 7 , 1-2", &[7, 1, 2]),
        ];
        for (text, frames) in cases {
            assert_eq!(listed(&parse_frames(text, &mut Allowance(10)).unwrap()), frames, "{text}");
        }
    }

    #[test]
    fn bad_frames() {
        for text in ["1-8x-2", "1-5x0", "1-10-20", "1-10y1", "", "1,", "a", "1-1y2", "1-99999999999y2", "0-10000000"] {
            assert!(parse_frames(text, &mut Allowance(u64::MAX)).is_err(), "{text}");
        }
    }

    #[test]
    fn a_range_costs_its_pieces() {
        let cases = [
            ("1-10000000", 1),
            ("1-20000000y2", 1),
            ("1,3,7", 3),
            ("1-5000000,7-20", 2),
            ("15000000-1y-3", 1),
            ("1-30y3,5", 21),
            ("1-40:8", 40),
            ("1-20x2,2-20x2", 20),
        ];
        for (text, pieces) in cases {
            assert!(parse_frames(text, &mut Allowance(pieces)).is_ok(), "{text}");
            assert!(parse_frames(text, &mut Allowance(pieces - 1)).unwrap_err().message.contains("pieces"), "{text}");
        }
    }

    #[test]
    fn arrays() {
        let text = "1,5,9-12,20-30:5%4";
        let (sequence, cap) = (parse_array(text, &mut Allowance(4)).unwrap(), array_cap(text).unwrap());
        assert_eq!((listed(&sequence), cap), (vec![1, 5, 9, 10, 11, 12, 20, 25, 30], Some(4)));
        for text in ["5-1", "-1", "1-5:0", "1-5%0", "1-5%", "1-10000001"] {
            assert!(parse_array(text, &mut Allowance(u64::MAX)).is_err(), "{text}");
        }
    }
}
