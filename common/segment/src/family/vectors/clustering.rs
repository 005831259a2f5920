//! Spherical k-means on codes. It uses no randomness, so the same vectors give the same cells.

use ysearch_model::Vector;

use super::codes::{Codes, Estimate, Probe};

/// Fewer vectors than this are scanned faster than cells are chosen.
const LEAST_CLUSTERED: usize = 512;
const CELL_VECTORS: usize = 256;
const SAMPLES_PER_CELL: usize = 64;
const ROUNDS: usize = 8;

pub struct Cluster {
    /// Numbers of codes, ascending. There is at least one.
    pub members: Vec<u32>,
    pub centre: Vec<f32>,
    /// No member's true direction is further from the centre.
    pub radius: f32,
}

/// Smaller cells let a search scan fewer codes, and cost more to find.
fn cell_count(vectors: usize) -> usize {
    let root = vectors.isqrt();
    match vectors {
        ..LEAST_CLUSTERED => 1,
        _ => (vectors / CELL_VECTORS).clamp(root, 4 * root),
    }
}

pub fn cluster(codes: &Codes, dimensions: u32) -> Vec<Cluster> {
    let count = cell_count(codes.len());
    let evenly = |count: usize| (0..count).map(move |at| at * codes.len() / count);
    let mut centres: Vec<_> = evenly(count).map(|at| codes.restore(at).0).collect();
    for _ in 0..ROUNDS {
        let sample = evenly(codes.len().min(count * SAMPLES_PER_CELL));
        let mut sums = vec![vec![0.0; dimensions as usize]; count];
        assign(codes, sample, &centres, dimensions, |_, vector, _, nearest| {
            sums[nearest].iter_mut().zip(vector).for_each(|(sum, value)| *sum += value);
        });
        for (centre, sum) in centres.iter_mut().zip(sums) {
            if let Ok(direction) = Vector::direction_of(&sum, dimensions) {
                *centre = direction;
            }
        }
    }
    let empty =
        |centre: &Vec<f32>| Cluster { members: Vec::new(), centre: centre.clone(), radius: 0.0 };
    let mut clusters: Vec<_> = centres.iter().map(empty).collect();
    assign(codes, 0..codes.len(), &centres, dimensions, |number, vector, error, nearest| {
        let Cluster { members, centre, radius } = &mut clusters[nearest];
        let squares =
            vector.iter().zip(&*centre).map(|(value, mean)| (value - mean) * (value - mean));
        *radius = radius.max(squares.sum::<f32>().sqrt() * 1.001 + error);
        members.push(number as u32);
    });
    clusters.retain(|cluster| !cluster.members.is_empty());
    clusters
}

/// Hands over each code's number, vector, error and nearest centre.
fn assign(
    codes: &Codes,
    numbers: impl Iterator<Item = usize>,
    centres: &[Vec<f32>],
    dimensions: u32,
    mut take: impl FnMut(usize, &[f32], f32, usize),
) {
    let mut coded = Codes::new(dimensions);
    centres.iter().for_each(|centre| coded.push(centre));
    for number in numbers {
        let ((vector, error), mut best) = (codes.restore(number), (f32::MIN, 0));
        coded.estimate(
            &Probe::new(&vector),
            0..centres.len(),
            |centre, Estimate { product, .. }| {
                best = if product > best.0 { (product, centre) } else { best };
            },
        );
        take(number, &vector, error, best.1);
    }
}
