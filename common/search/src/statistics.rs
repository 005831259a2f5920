//! The counts that scores rest on. Each shard gives its own, and every shard scores by their sum.

/// For the fields and terms of one plan, in its order. Dead records count.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Statistics {
    pub fields: Vec<FieldStatistics>,
    /// How many documents hold each term.
    pub terms: Vec<u64>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct FieldStatistics {
    /// Those with at least one token in the field.
    pub documents: u64,
    pub tokens: u64,
}

impl Statistics {
    /// Adds another shard's counts for the same plan.
    pub fn add(&mut self, other: &Self) {
        self.fields.resize(other.fields.len().max(self.fields.len()), <_>::default());
        self.terms.resize(other.terms.len().max(self.terms.len()), 0);
        for (sum, field) in self.fields.iter_mut().zip(&other.fields) {
            sum.documents += field.documents;
            sum.tokens += field.tokens;
        }
        self.terms.iter_mut().zip(&other.terms).for_each(|(sum, documents)| *sum += documents);
    }
}
