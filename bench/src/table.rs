//! Prints ratios as a Markdown table, a row as soon as it is measured.

pub struct Table(());

impl Table {
    pub fn start(title: &str, peer: &str) -> Self {
        println!("\n| {title:<44} | {:>9} | {peer:>10} | Ratio | Target |", "ysearch");
        println!("|---|--:|--:|--:|---|");
        Self(())
    }

    /// For a time or a size, of which less is better. Gives the ratio.
    pub fn cost(&self, name: &str, ours: f64, theirs: f64, target: Option<f64>) -> f64 {
        self.row(name, ours, theirs, theirs / ours, target)
    }

    /// For a rate, of which more is better. Gives the ratio.
    pub fn rate(&self, name: &str, ours: f64, theirs: f64, target: Option<f64>) -> f64 {
        self.row(name, ours, theirs, ours / theirs, target)
    }

    fn row(&self, name: &str, ours: f64, theirs: f64, ratio: f64, target: Option<f64>) -> f64 {
        let verdict =
            |target| format!("{target}x {}", if ratio >= target { "met" } else { "MISSED" });
        let verdict = target.map(verdict).unwrap_or_default();
        println!("| {name:<44} | {ours:>9.1} | {theirs:>10.1} | {ratio:>4.1}x | {verdict} |");
        ratio
    }
}
