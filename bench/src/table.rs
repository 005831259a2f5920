//! Prints ratios as a Markdown table, a row as soon as it is measured.

pub struct Table(());

impl Table {
    pub fn start(title: &str, peer: &str) -> Self {
        Self::beside(title, &[peer])
    }

    pub fn beside(title: &str, peers: &[&str]) -> Self {
        let names = String::from_iter(peers.iter().map(|peer| format!(" {peer:>10} |")));
        println!("\n| {title:<44} | {:>9} |{names} Ratio | Target |", "ysearch");
        println!("|---|--:|{}--:|---|", "--:|".repeat(peers.len()));
        Self(())
    }

    /// For a time or a size, of which less is better. Gives the ratio.
    pub fn cost(&self, name: &str, ours: f64, theirs: f64, target: Option<f64>) -> f64 {
        self.least_cost(name, ours, &[theirs], target)
    }

    /// Beside the best of several peers.
    pub fn least_cost(&self, name: &str, ours: f64, theirs: &[f64], target: Option<f64>) -> f64 {
        self.row(name, ours, theirs, theirs.iter().copied().fold(f64::MAX, f64::min) / ours, target)
    }

    /// For a rate, of which more is better. Gives the ratio.
    pub fn rate(&self, name: &str, ours: f64, theirs: f64, target: Option<f64>) -> f64 {
        self.row(name, ours, &[theirs], ours / theirs, target)
    }

    fn row(&self, name: &str, ours: f64, theirs: &[f64], ratio: f64, target: Option<f64>) -> f64 {
        let verdict =
            |target| format!("{target}x {}", if ratio >= target { "met" } else { "MISSED" });
        let verdict = target.map(verdict).unwrap_or_default();
        let theirs = String::from_iter(theirs.iter().map(|figure| format!(" {figure:>10.2} |")));
        println!("| {name:<44} | {ours:>9.2} |{theirs} {ratio:>5.2}x | {verdict} |");
        ratio
    }
}
