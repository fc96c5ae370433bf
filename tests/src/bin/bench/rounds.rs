//! Repeated measurements.

use std::fmt::Display;
use std::num::NonZeroUsize;

use anyhow::{Context, Result};

#[derive(Clone, Copy)]
pub(crate) struct Rounds(pub(crate) NonZeroUsize);

/// A name, and how to measure it once.
pub(crate) type Contestant<'a, T> = (&'a str, &'a mut dyn FnMut() -> Result<T>);

impl Rounds {
    /// Each contestant's results. They take turns, and another begins each round, so that a
    /// machine whose speed drifts favours none.
    pub(crate) fn interleave<T: Display, const N: usize>(
        self,
        mut contestants: [Contestant<'_, T>; N],
    ) -> Result<[Vec<T>; N]> {
        let mut results = [const { Vec::new() }; N];
        for round in 0..self.0.get() {
            for turn in (0..N).map(|turn| (round + turn) % N) {
                let (name, measure) = &mut contestants[turn];
                let result = measure().with_context(|| format!("measuring {name}"))?;
                eprintln!("round {}  {name:<16} {result}", round + 1);
                results[turn].push(result);
            }
        }
        Ok(results)
    }
}

pub(crate) fn median<T>(results: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    let figures = sorted(results, figure);
    figures[(figures.len() - 1) / 2].midpoint(figures[figures.len() / 2])
}

/// By nearest rank.
pub(crate) fn percentile_99<T>(results: &[T], figure: impl Fn(&T) -> f64) -> f64 {
    sorted(results, figure)[(results.len() * 99).div_ceil(100) - 1]
}

fn sorted<T>(results: &[T], figure: impl Fn(&T) -> f64) -> Vec<f64> {
    let mut figures: Vec<f64> = results.iter().map(figure).collect();
    figures.sort_by(f64::total_cmp);
    figures
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn medians_and_percentiles_are_taken_by_rank() {
        assert_eq!(median(&[9.0, 1.0, 2.0], |&figure| figure), 2.0);
        assert_eq!(median(&[9.0, 1.0, 2.0, 4.0], |&figure| figure), 3.0);
        let thousand: Vec<u16> = (1..=1_000).rev().collect();
        assert_eq!(percentile_99(&thousand, |&figure| figure.into()), 990.0);
    }
}
