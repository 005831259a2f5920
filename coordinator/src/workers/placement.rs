//! Which worker has which segment: rendezvous hashing, so that a worker's coming or going moves
//! little else, with a bound on each worker's load, since segments are few and large.

use std::cmp::Reverse;

use xxhash_rust::xxh3::xxh3_64_with_seed;

/// How far above an even share a worker's load may go.
const SLACK: f64 = 1.05;

/// The places of the workers in `identities`, in the order in which a name prefers them.
pub fn preference(name: &[u8], identities: impl Iterator<Item = u64>) -> Vec<usize> {
    let mut ranked: Vec<_> =
        identities.map(|seed| Reverse(xxh3_64_with_seed(name, seed))).zip(0..).collect();
    ranked.sort_unstable();
    ranked.into_iter().map(|(_, place)| place).collect()
}

/// For each segment, given by its ID and size, the place in `identities` of its worker. Older
/// segments choose first, so a new one seldom moves them.
pub fn owners(
    segments: impl Iterator<Item = (u128, u64)> + Clone,
    identities: &[u64],
) -> Vec<usize> {
    let total: f64 = segments.clone().map(|(_, bytes)| bytes as f64).sum();
    let (bound, mut loads) = (SLACK * total / identities.len() as f64, vec![0.0; identities.len()]);
    let owner = |(id, bytes): (u128, u64)| {
        let has_room = |&place: &usize| loads[place] + bytes as f64 / 2.0 <= bound;
        let score = |&place: &usize| xxh3_64_with_seed(&id.to_le_bytes(), identities[place]);
        // The loads so far come to less than the total, so the least is below the bound.
        let lightest = || (0..loads.len()).min_by(|&a, &b| f64::total_cmp(&loads[a], &loads[b]));
        let owner =
            (0..loads.len()).filter(has_room).max_by_key(score).or_else(lightest).unwrap_or(0);
        loads[owner] += bytes as f64;
        owner
    };
    segments.map(owner).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn place(segments: u128, workers: u64) -> Vec<usize> {
        owners((0..segments).map(|id| (id, 100)), &Vec::from_iter(0..workers))
    }

    #[test]
    fn no_worker_gets_much_more_than_its_share() {
        for (segments, workers, most) in [(13, 2, 7), (13, 4, 4), (100, 5, 21), (3, 5, 1)] {
            let owners = place(segments, workers);
            let load = |worker| owners.iter().filter(|&&owner| owner == worker).count();
            assert!((0..workers as usize).all(|worker| load(worker) <= most), "{owners:?}");
        }
    }

    #[test]
    fn a_new_worker_or_segment_moves_few_segments() {
        let before = place(1000, 4);
        let moved = |after: Vec<usize>| before.iter().zip(after).filter(|(a, b)| *a != b).count();
        assert!((150..300).contains(&moved(place(1000, 5))));
        assert!(moved(place(1001, 4)) < 10);
    }
}
