//! Phrases whose words may stand apart. Each word of an occurrence implies a start for the phrase:
//! its position less its place. The occurrence's **spread** is how far those starts differ, so one
//! word in between costs 1, and two words in reverse order cost 2.

/// Takes each word's positions, in the phrase's order. For each start, the tightest occurrence
/// within the slop counts 1 / (1 + spread).
pub fn frequency(words: &[&[u32]], slop: u32) -> f32 {
    let twin = |place: usize| words[..place].iter().rposition(|other| *other == words[place]);
    let twins: Vec<_> = (0..words.len()).map(twin).collect();
    let mut starts: Vec<i64> = (words.iter().zip(0..))
        .flat_map(|(positions, place)| positions.iter().map(move |&at| i64::from(at) - place))
        .collect();
    starts.sort_unstable();
    starts.dedup();

    let mut taken = vec![0; words.len()];
    let spread = |start: i64| {
        let (mut least, mut most) = (i64::MAX, 0);
        for (place, positions) in words.iter().enumerate() {
            // A word that the phrase repeats needs a position for each time.
            let ideal = start + place as i64;
            let from = twins[place].map_or(ideal, |twin| ideal.max(taken[twin] + 1));
            let next = positions.partition_point(|&at| i64::from(at) < from);
            taken[place] = i64::from(*positions.get(next)?);
            (least, most) = (least.min(taken[place] - ideal), most.max(taken[place] - ideal));
            if most > slop.into() {
                return None;
            }
        }
        (least == 0).then_some(most)
    };
    starts.into_iter().filter_map(spread).map(|spread| 1.0 / (1.0 + spread as f32)).sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gap_costs_one_a_swap_two_and_no_position_serves_twice() {
        assert_eq!([0, 1].map(|slop| frequency(&[&[3], &[5]], slop)), [0.0, 0.5]);
        assert_eq!([1, 2].map(|slop| frequency(&[&[1], &[0]], slop)), [0.0, 1.0 / 3.0]);
        let (once, twice) = (&[4][..], &[4, 6][..]);
        assert_eq!([frequency(&[once, once], 9), frequency(&[twice, twice], 9)], [0.0, 0.5]);
    }
}
