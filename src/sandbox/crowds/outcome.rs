//! What became of a crowd, in figures.

use std::fmt;

use super::people::{Kind, Person, Scenario};

const TWO_HOLD_PERIODS_MS: i64 = 600_000;
/// How long a crowd is played for at most.
pub(super) const LONGEST_MS: i64 = 20 * 60_000;

/// What happened to one person. Times are milliseconds from the opening.
#[derive(Clone, Debug, Default)]
pub struct Visit {
    pub rank: Option<i64>,
    pub admitted_at: Option<i64>,
    /// When their latest turn began, unless they have waited again since.
    pub latest_turn_at: Option<i64>,
    pub held_at: Option<i64>,
    pub paid_at: Option<i64>,
    /// When each estimate was given, and the wait that it named.
    pub estimates: Vec<(i64, i64)>,
    pub was_unlikely: bool,
    pub was_held_back: bool,
}

/// A buyer is someone who would reserve and pay. Times are in seconds.
#[derive(Debug)]
pub struct Outcome {
    /// The units that buyers wanted and the sale had, and how many of them buyers paid for.
    pub sellable: usize,
    pub sold: usize,
    pub sold_in_two_hold_periods: usize,
    /// When the last of those was paid for, and when it would have been if the first buyers had met no line at all.
    pub sold_at: f64,
    pub least_possible: f64,
    /// For how long a buyer waited although a unit that they wanted was on sale. The rest is spent in holds.
    pub on_sale_for: f64,
    /// How long the last person in the scenario took from arriving to a hold.
    pub last_persons_wait: Option<f64>,
    /// The longest that a buyer was admitted after the turn in which someone behind them got what they wanted.
    /// Those who said what they want are compared with each other, and so are those who did not.
    pub worst_overtaking: f64,
    /// Buyers who had a turn and got no hold.
    pub admitted_in_vain: usize,
    /// How many estimates buyers were given, and the largest error of one. Infinite if its turn never came.
    pub estimates: usize,
    pub worst_estimate: f64,
    /// Buyers who were told that the stock was unlikely to reach them, and those of them who bought all the same.
    pub told_unlikely: usize,
    pub bought_though_unlikely: usize,
    /// The units that scripts took holds of, from the moment that a buyer had arrived.
    pub taken_by_scripts: u32,
}

fn seconds(ms: i64) -> f64 {
    ms as f64 / 1000.0
}

impl Outcome {
    pub const HEADING: &str = "| Crowd | Sold out after | On sale for | Least possible | Bought in 600 s | Worst overtaking \
        | Admitted in vain | Worst estimate | Told unlikely, and bought |\n|---|--:|--:|--:|--:|--:|--:|--:|--:|";

    pub(super) fn new(scenario: &Scenario, visits: Vec<Visit>, on_sale_ms: i64) -> Self {
        let everyone = || scenario.people.iter().zip(&visits);
        let mut buyers: Vec<(&Person, &Visit)> = everyone().filter(|(person, _)| person.kind == Kind::Buyer).collect();
        buyers.sort_by_key(|(_, visit)| visit.rank);
        let count = |counts: fn(&Visit) -> bool| buyers.iter().filter(|(_, visit)| counts(visit)).count();
        let first_in_line = scenario.stock.iter().enumerate().flat_map(|(item, units)| {
            buyers.iter().filter(move |(person, _)| person.item == item).take(*units as usize)
        });
        let unhindered: Vec<i64> =
            first_in_line.map(|(person, _)| person.arrives_at.max(0) + person.choosing_ms + person.paying_ms).collect();
        let errors = buyers.iter().flat_map(|(_, visit)| {
            let error = |(at, told): &(i64, i64)| Some(seconds((visit.admitted_at? - at - told).abs()));
            visit.estimates.iter().map(move |estimate| error(estimate).unwrap_or(f64::INFINITY))
        });
        let first_arrival = buyers.iter().map(|(person, _)| person.arrives_at).min();
        let by_scripts =
            everyone().filter(|(person, visit)| person.kind == Kind::Script && visit.held_at > first_arrival);
        Self {
            sellable: unhindered.len(),
            sold: count(|visit| visit.paid_at.is_some()),
            sold_in_two_hold_periods: count(|visit| visit.paid_at.is_some_and(|at| at <= TWO_HOLD_PERIODS_MS)),
            sold_at: seconds(visits.iter().filter_map(|visit| visit.paid_at).max().unwrap_or(0)),
            least_possible: seconds(unhindered.iter().copied().max().unwrap_or(0)),
            on_sale_for: seconds(on_sale_ms),
            last_persons_wait: everyone()
                .next_back()
                .and_then(|(it, visit)| Some(seconds(visit.held_at? - it.arrives_at))),
            worst_overtaking: seconds(worst_overtaking(&buyers)),
            admitted_in_vain: count(|visit| visit.admitted_at.is_some() && visit.held_at.is_none()),
            estimates: errors.clone().count(),
            worst_estimate: errors.fold(0.0, f64::max),
            told_unlikely: count(|visit| visit.was_unlikely),
            bought_though_unlikely: count(|visit| visit.was_unlikely && visit.paid_at.is_some()),
            taken_by_scripts: by_scripts.map(|(person, _)| person.quantity).sum(),
        }
    }
}

/// `buyers` are in the order of their ranks. Being passed while one's network is held back is by design.
fn worst_overtaking(buyers: &[(&Person, &Visit)]) -> i64 {
    let (mut earliest_behind, mut worst) = (std::collections::HashMap::new(), 0);
    for (person, visit) in buyers.iter().rev() {
        let Some(at) = visit.admitted_at else { continue };
        let earliest = earliest_behind.entry((person.item, person.names_it)).or_insert(i64::MAX);
        *earliest = visit.held_at.and(visit.latest_turn_at).map_or(*earliest, |turn_at| turn_at.min(*earliest));
        worst = worst.max(if visit.was_held_back { 0 } else { at.saturating_sub(*earliest) });
    }
    worst
}

/// The cells of a row under [`Outcome::HEADING`], after the first.
impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sold_out = if self.sold == self.sellable {
            format!("{:.0} s", self.sold_at)
        } else {
            format!("not in {:.0} s", seconds(LONGEST_MS))
        };
        let estimate = match self.estimates {
            0 => "none given".to_owned(),
            _ if self.worst_estimate.is_infinite() => "turn never came".to_owned(),
            _ => format!("{:.1} s off", self.worst_estimate),
        };
        write!(
            f,
            "{sold_out} | {:.0} s | {:.0} s | {} of {} | {:.1} s | {} | {estimate} | {} of {}",
            self.on_sale_for,
            self.least_possible,
            self.sold_in_two_hold_periods,
            self.sellable,
            self.worst_overtaking,
            self.admitted_in_vain,
            self.bought_though_unlikely,
            self.told_unlikely
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_turn_that_got_a_hold_overtakes() {
        let person = &Scenario::long_shot(1, 1, 0).people[0];
        let visit = |first, latest| Visit {
            admitted_at: Some(first),
            latest_turn_at: Some(latest),
            held_at: Some(latest + 5),
            ..Visit::default()
        };
        let ahead = visit(300, 300);
        assert_eq!(worst_overtaking(&[(person, &ahead), (person, &visit(10, 10))]), 290);
        assert_eq!(worst_overtaking(&[(person, &ahead), (person, &visit(10, 900))]), 0);
    }
}
