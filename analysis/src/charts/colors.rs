//! Colours that colour-blind readers can tell apart, and what replaces them on a dark screen.

use allot_common::config::PolicyName;
use plotters::style::RGBColor;

use crate::timeline::Timeline;

pub(super) const PAPER: RGBColor = rgb(0xFFFFFF);
pub(super) const INK: RGBColor = rgb(0x1F2328);
pub(super) const FAINT: RGBColor = rgb(0x59636E);
pub(super) const GRID: RGBColor = rgb(0xE3E6EA);

/// From Okabe and Ito's palette, without its yellow, which is too pale for a line.
pub(super) const SERIES: [RGBColor; 7] =
    [rgb(0x0072B2), rgb(0xE69F00), rgb(0x009E73), rgb(0xCC79A7), rgb(0x56B4E9), rgb(0xD55E00), INK];

/// Low to high on white, steadily darker. A dark screen reverses it, so that the busiest stands out most on both.
pub(super) const HEAT: [RGBColor; 10] = [
    rgb(0xF1F7C4),
    rgb(0xD3EDB4),
    rgb(0xA5DDB6),
    rgb(0x73C8BD),
    rgb(0x45B4C3),
    rgb(0x2698C1),
    rgb(0x2078B4),
    rgb(0x2458A2),
    rgb(0x253F8C),
    rgb(0x1C2B62),
];

const fn rgb(hex: u32) -> RGBColor {
    RGBColor((hex >> 16) as u8, (hex >> 8) as u8, hex as u8)
}

pub(super) fn series(index: usize) -> RGBColor {
    SERIES[index % SERIES.len()]
}

/// A policy has the same colour in every report.
pub(super) fn of_policy(policy: PolicyName) -> RGBColor {
    series(policy as usize)
}

/// A run has its policy's colour, unless that would make two runs alike.
pub(super) fn of_run(runs: &[Timeline], index: usize) -> RGBColor {
    if runs.is_sorted_by(|a, b| a.policy < b.policy) { of_policy(runs[index].policy) } else { series(index) }
}

/// plotters writes only fixed colours, so the dark theme selects on them.
pub(super) fn dark_style() -> String {
    let hex = |RGBColor(red, green, blue)| format!("#{red:02X}{green:02X}{blue:02X}");
    let base = [(PAPER, rgb(0x14181D)), (INK, rgb(0xE6EDF3)), (FAINT, rgb(0x9AA4AF)), (GRID, rgb(0x2B323B))];
    let swaps = base.into_iter().chain(HEAT.into_iter().zip(HEAT.into_iter().rev()));
    let rules = swaps.map(|(light, dark)| (hex(light), hex(dark)));
    let rules: String = rules.map(|(a, b)| format!("[fill='{a}']{{fill:{b}}}[stroke='{a}']{{stroke:{b}}}")).collect();
    format!("<style>rect{{shape-rendering:crispEdges}}@media (prefers-color-scheme:dark){{{rules}}}</style>")
}
