//! The tree that is evaluated, kept as flat as its meaning allows: pruning sees only one level.

#[derive(Debug)]
pub enum Step {
    Text(usize),
    Condition { condition: usize, score: f32 },
    Group(Group),
}

/// Every `must` and no `must_not`; without a `must`, at least one `should`.
#[derive(Debug, Default)]
pub struct Group {
    pub must: Vec<Step>,
    pub should: Vec<Step>,
    pub must_not: Vec<Step>,
}

impl Group {
    pub fn require(&mut self, step: Step) {
        match step {
            Step::Group(group) if !group.must.is_empty() => {
                self.must.extend(group.must);
                self.should.extend(group.should);
                self.must_not.extend(group.must_not);
            }
            step => self.must.push(step),
        }
    }

    pub fn allow(&mut self, step: Step) {
        self.should.extend(step.into_alternatives());
    }

    pub fn exclude(&mut self, step: Step) {
        self.must_not.extend(step.into_alternatives());
    }

    pub fn into_step(mut self) -> Step {
        if self.must_not.is_empty()
            && self.must.len() + self.should.len() == 1
            && let Some(only) = self.must.pop().or_else(|| self.should.pop())
        {
            return only;
        }
        Step::Group(self)
    }
}

impl Step {
    fn into_alternatives(self) -> Vec<Self> {
        match self {
            Self::Group(group) if group.must.is_empty() && group.must_not.is_empty() => {
                group.should
            }
            step => vec![step],
        }
    }
}
