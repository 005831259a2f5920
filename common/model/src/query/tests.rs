use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

fn parse(text: &str, syntax: Syntax) -> Result<Query, QueryError> {
    Query::parse(text, syntax, &Limits::default())
}

fn tree(json: &str, syntax: Syntax) -> Result<Query, QueryError> {
    Query::from_json(json, syntax, &Limits::default())
}

/// The tree with every bracket and sign written out.
fn show(query: &Query) -> String {
    let on =
        |field: &Option<String>| field.as_ref().map(|name| format!("{name}=")).unwrap_or_default();
    match query {
        Query::All => "ALL".to_owned(),
        Query::Word { field, text } => format!("{}{text}", on(field)),
        Query::Phrase { field, text, slop } => format!("{}'{text}'{slop}", on(field)),
        Query::Prefix { field, text } => format!("{}{text}…", on(field)),
        Query::Fuzzy { field, text, distance } => format!("{}{text}±{distance}", on(field)),
        Query::Range { field, lower, upper } => {
            format!("{field}={lower:?}..{upper:?}").replace('"', "")
        }
        Query::In { field, values } => format!("{field}={}", values.join("|")),
        Query::Exists { field } => format!("{field}?"),
        Query::Boost { query, factor } => format!("{}×{factor}", show(query)),
        Query::Clauses { must, should, must_not } => {
            let signed = [("+", must), ("", should), ("-", must_not)].map(|(sign, clauses)| {
                clauses.iter().map(|clause| format!("{sign}{}", show(clause))).collect::<Vec<_>>()
            });
            format!("({})", signed.concat().join(" "))
        }
    }
}

#[track_caller]
fn assert_reads(syntax: Syntax, cases: &[(&str, &str)]) {
    for (text, expected) in cases {
        assert_eq!(show(&parse(text, syntax).unwrap()), *expected, "{text}");
    }
}

#[test]
fn operators_bind_as_documented() {
    assert_reads(
        Syntax::Query,
        &[
            ("", "ALL"),
            ("a b", "(a b)"),
            ("+a b -c", "(+a b -c)"),
            ("a b AND c OR d", "(a (+b +c) d)"),
            ("a && !b || c", "((+a -b) c)"),
            ("a AND NOT b", "(+a -b)"),
            ("a NOT b", "(a -b)"),
            ("a OR NOT b", "(a (-b))"),
            ("a OR b -c", "(a b -c)"),
            ("NOT a", "(-a)"),
            ("b AND NOT (NOT a AND NOT c)", "(+b -(-a -c))"),
            ("ANDROID ORE NOTE and", "(ANDROID ORE NOTE and)"),
            ("this - that e-mail c++ why?", "(this - that e-mail c++ why?)"),
        ],
    );
}

#[test]
fn every_kind_of_clause_is_read() {
    assert_reads(
        Syntax::Query,
        &[
            (r#""a b" t:"c \" d"~2^3"#, r#"('a b'0 t='c " d'2×3)"#),
            ("pre* typo~1 typo~ * *:* t:*", "(pre… typo±1 typo±2 ALL ALL t?)"),
            ("t:(a u:b -c)^0.5", "(t=a u=b -t=c)×0.5"),
            ("n:[1 TO 5}", "n=Included(1)..Excluded(5)"),
            (r#"n:{"a b" TO *]"#, "n=Excluded(a b)..Unbounded"),
            ("at:>=2020-01-01T09:30:00+01:00", "at=Included(2020-01-01T09:30:00+01:00)..Unbounded"),
            ("n:(>1 AND <-2)", "(+n=Excluded(1)..Unbounded +n=Unbounded..Excluded(-2))"),
            ("n:-5 id:wn:12 t: a", "(n=-5 id=wn:12 t=a)"),
            (
                r#"abc\:def a\* \AND first\ name:x "last name":y"#,
                "(abc:def a* AND first name=x last name=y)",
            ),
        ],
    );
}

#[test]
fn a_filter_fails_closed() {
    assert_reads(
        Syntax::Filter,
        &[
            ("a:1 b:2 -c:3", "(+a=1 +b=2 -c=3)"),
            ("+a:1 b:2", "(+a=1 +b=2)"),
            ("a:1 (b:2 OR b:3)", "(+a=1 +(b=2 b=3))"),
            ("a:1 b:2 OR c:3", "((+a=1 +b=2) c=3)"),
        ],
    );
    for json in [r#"" ""#, r#"{"and": ["a:1", ""]}"#] {
        assert_eq!(tree(json, Syntax::Filter), Err(QueryError::EmptyFilter));
    }
    for json in
        ["{}", "null", "[]", r#"{"and": []}"#, r#"{"bool": {}}"#, r#"{"range": {"field": "a"}}"#]
    {
        assert!(matches!(tree(json, Syntax::Filter), Err(QueryError::Tree(_))), "{json}");
    }
    let optional = r#"{"bool": {"must": ["a:1"], "should": []}}"#;
    assert_eq!(show(&tree(optional, Syntax::Filter).unwrap()), "(+a=1 +())");
}

#[test]
fn a_syntax_error_gives_its_column_in_characters() {
    let cases = [
        ("é (a", 3),
        ("a b)", 4),
        ("a \"b", 3),
        ("a AND", 6),
        ("OR a", 1),
        ("days:", 6),
        ("a*b", 2),
        ("a~3", 2),
        ("a^x", 3),
        ("a^inf", 3),
        ("n:[1 5]", 6),
        ("[1 TO 5]", 1),
        ("a\\", 2),
        ("()", 2),
    ];
    for (text, expected) in cases {
        let Err(QueryError::Syntax { column, .. }) = parse(text, Syntax::Query) else {
            panic!("{text} was accepted");
        };
        assert_eq!(column, expected, "{text}");
    }
}

#[test]
fn a_tree_reads_as_the_language_does() {
    let json = r#"{"bool": {
        "must": [{"or": [{"word": {"text": "a"}}, {"phrase": {"field": "t", "text": "b c", "slop": 1}}]}],
        "should": [{"boost": {"factor": 2, "query": {"prefix": {"text": "d"}}}}, {"fuzzy": {"text": "e"}}],
        "must_not": [{"and": [{"range": {"field": "n", "gte": 1678358612977389569}}, {"exists": {"field": "t"}}]},
                     {"not": {"all": {}}}]}}"#;
    let text = r#"+(a t:"b c"~1) d*^2 e~ -(n:>=1678358612977389569 AND t:*) -(-*)"#;
    assert_eq!(tree(json, Syntax::Query).unwrap(), parse(text, Syntax::Query).unwrap());
    let set = r#"{"in": {"field": "acl", "values": ["a b", 7, true]}}"#;
    assert_eq!(show(&tree(set, Syntax::Filter).unwrap()), "acl=a b|7|true");
    for json in [r#"{"word": {"txt": "a"}}"#, r#"{"not": "a", "or": []}"#, r#"{"nand": []}"#] {
        assert!(tree(json, Syntax::Query).is_err(), "{json}");
    }
}

#[test]
fn each_limit_is_refused_by_name_and_nothing_short_of_it() {
    type Build = fn(usize) -> Result<Query, QueryError>;
    fn nested(open: &str, close: &str, depth: usize) -> String {
        format!("{}\"a\"{}", open.repeat(depth), close.repeat(depth))
    }
    fn set(size: usize) -> String {
        format!(r#"{{"in": {{"field": "a", "values": [1{}]}}}}"#, ",1".repeat(size - 1))
    }
    let cases: [(&str, usize, Build); 6] = [
        ("nesting", 64, |depth| parse(&nested("(", ")", depth), Syntax::Query)),
        ("nesting", 64, |depth| parse(&nested("NOT ", "", depth), Syntax::Query)),
        ("nesting", 64, |depth| tree(&nested(r#"{"bool":{"must":["#, "]}}", depth), Syntax::Query)),
        ("query_clauses", 4096, |count| parse(&"a ".repeat(count), Syntax::Query)),
        ("query_clauses", 4096, |count| {
            tree(
                &format!(r#"{{"or": [{}"a"]}}"#, r#"{"or": []},"#.repeat(count - 1)),
                Syntax::Query,
            )
        }),
        ("set_values", 1_000_000, |size| tree(&set(size), Syntax::Filter)),
    ];
    for (setting, limit, build) in cases {
        assert!(build(limit).is_ok(), "{setting}");
        for excess in [limit + 1, limit + 10_000] {
            assert!(build(excess).unwrap_err().to_string().contains(&format!("limits.{setting}")));
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 2000, ..Default::default() })]

    #[test]
    fn any_text_is_read_or_refused_at_a_column_inside_it(
        text in r#"([-+!():"^~*\\\[\]{}<>= aé1]|AND|OR|NOT| TO ){1,12}"#,
    ) {
        for syntax in [Syntax::Query, Syntax::Filter] {
            if let Err(QueryError::Syntax { column, .. }) = parse(&text, syntax) {
                prop_assert!((1..=text.chars().count() + 1).contains(&column));
            }
        }
    }

    #[test]
    fn escaped_text_is_one_word(text in "\\PC{1,12}") {
        let escaped: String = text.chars().flat_map(|character| ['\\', character]).collect();
        prop_assert_eq!(parse(&escaped, Syntax::Query), Ok(Query::Word { field: None, text }));
    }
}
