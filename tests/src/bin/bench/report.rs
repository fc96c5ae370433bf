//! The table at the end, in Markdown.

use std::fmt;

#[derive(Clone, Copy)]
pub(crate) enum Target {
    AtLeast(f64),
    AtMost(f64),
    /// The row only explains another.
    None,
}

pub(crate) struct Row {
    pub(crate) job: &'static str,
    pub(crate) lariat: f64,
    /// What Lariat is held against, and its figure.
    pub(crate) peer: (&'static str, f64),
    pub(crate) target: Target,
}

#[derive(Default)]
pub(crate) struct Report {
    pub(crate) rows: Vec<Row>,
    pub(crate) notes: Vec<String>,
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines =
            vec![["job", "Lariat", "against", "ratio", "target", "result"].map(String::from)];
        lines.extend(self.rows.iter().map(Row::cells));
        let widths: [usize; 6] = std::array::from_fn(|column| {
            lines.iter().map(|line| line[column].chars().count()).max().unwrap_or_default()
        });
        lines.insert(1, widths.map(|width| "-".repeat(width)));
        for line in lines {
            for (cell, width) in line.iter().zip(widths) {
                write!(out, "| {cell:width$} ")?;
            }
            writeln!(out, "|")?;
        }
        self.notes.iter().try_for_each(|note| write!(out, "\n{note}\n"))
    }
}

impl Row {
    fn cells(&self) -> [String; 6] {
        let (peer, theirs) = self.peer;
        let ratio = self.lariat / theirs;
        let verdict = |met| if met { "met" } else { "missed" };
        let (target, result) = match self.target {
            Target::AtLeast(least) => (format!("≥ {least:.1}"), verdict(ratio >= least)),
            Target::AtMost(most) => (format!("≤ {most:?}"), verdict(ratio <= most)),
            Target::None => (String::new(), ""),
        };
        let against = format!("{} ({peer})", figure(theirs));
        [
            self.job.into(),
            figure(self.lariat),
            against,
            format!("{ratio:.*}", if ratio < 0.1 { 3 } else { 2 }),
            target,
            result.into(),
        ]
    }
}

fn figure(value: f64) -> String {
    if value < 100.0 { format!("{value:.1}") } else { format!("{value:.0}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_ratio_on_the_wrong_side_of_its_target_is_missed() {
        let result = |lariat, target| {
            let [.., result] = Row { job: "", lariat, peer: ("", 100.0), target }.cells();
            result
        };
        assert_eq!(result(90.0, Target::AtLeast(0.9)), "met");
        assert_eq!(result(89.9, Target::AtLeast(0.9)), "missed");
        assert_eq!(result(100.0, Target::AtMost(1.0)), "met");
        assert_eq!(result(f64::INFINITY, Target::AtMost(1.0)), "missed");
    }
}
