use serde_json::{Value, json};

use crate::input::tests::{documents_of, faults_of, read_with};

const CLEAN: &str = "id,title,zip,price,ok,day\n\
                     1,\"a, \"\"b\"\"\",01234,1234.5,true,2020-01-31\n\
                     2,NA,54321,,false,2020-02-03\n";

fn clean_documents() -> [Value; 2] {
    [
        json!({"id": 1, "title": "a, \"b\"", "zip": "01234", "price": 1234.5, "ok": true, "day": "2020-01-31"}),
        json!({"id": 2, "title": "NA", "zip": "54321", "ok": false, "day": "2020-02-03"}),
    ]
}

fn column_of(cells: &[&str], options: &[&str]) -> anyhow::Result<Vec<Value>> {
    let rows = String::from_iter(cells.iter().map(|cell| format!("k;{cell}\n")));
    let documents = read_with("a.csv", format!("id;v\n{rows}"), options, None)?;
    Ok(documents.iter().map(|document| document["v"].clone()).collect())
}

#[test]
fn every_way_of_saving_a_table_gives_the_same_documents() {
    let semicolons = "ID ; title;zip;price;ok;day\n\
                      1; \"a, \"\"b\"\"\";01234;1.234,5;TRUE;31.01.2020\n;;;;;\n\
                      2;NA;54321;n/a;False;3.2.2020";
    let tabs = "id\ttitle\tzip\tprice\tok\tday\n\
                1\ta, \"b\"\t01234\t1,234.5\ttrue\t1/31/2020\n\
                2\tNA\t54321\t\\N\tfalse\t2/3/2020\n";
    for text in [
        CLEAN.to_owned(),
        format!("\u{feff}{}", CLEAN.replace('\n', ",\r\n\r\n")),
        CLEAN.replace('\n', "\r"),
        format!("sep=,\n{CLEAN}"),
        semicolons.to_owned(),
        tabs.to_owned(),
    ] {
        assert_eq!(documents_of("a.CSV", &text).unwrap(), clean_documents(), "{text}");
    }
}

#[test]
fn what_is_ambiguous_is_named_and_an_option_settles_it() {
    let cases: [(&str, &[&str], Value); 4] = [
        ("01/02/2024", &["--date-format", "%m/%d/%Y"], json!("2024-01-02")),
        ("01/02/2024 9:30", &["--date-format", "%d/%m/%Y"], json!("2024-02-01T09:30:00")),
        ("1.234", &["--decimal", "comma"], json!(1234)),
        ("1,234", &["--text", "v"], json!("1,234")),
    ];
    for (cell, options, value) in cases {
        let message = format!("{:#}", column_of(&[cell], &[]).unwrap_err());
        assert!(
            message.contains(cell) && message.contains("line 2") && message.contains(options[0]),
            "{message}"
        );
        assert_eq!(column_of(&[cell], options).unwrap(), [value]);
    }
}

#[test]
fn codes_stay_text() {
    for code in
        ["007", "+4930123", "192.168.100.200", "123 456", "12345678901234567890123", "1/2/24"]
    {
        assert_eq!(column_of(&["1", code], &[]).unwrap(), ["1", code]);
    }
}

#[test]
fn a_title_above_the_header_is_passed_over_unless_it_could_be_the_header() {
    for title in ["Prices", "Prices,,,,,", "Prices; all of them\nExported:,2020-01-01"] {
        let documents = documents_of("a.csv", format!("{title}\n\n{CLEAN}"));
        assert_eq!(documents.unwrap(), clean_documents());
    }
    let text = format!("a,b,c,d,e,f\n{CLEAN}");
    assert!(format!("{:#}", documents_of("a.csv", &text).unwrap_err()).contains("--header-line"));
    assert_eq!(
        read_with("a.csv", &text, &["--header-line", "2"], None).unwrap(),
        clean_documents()
    );
}

#[test]
fn the_schema_decides_a_known_field() {
    let schema =
        r#"{"fields": [{"name": "zip", "type": "keyword"}, {"name": "n", "type": "number"}]}"#;
    let documents = read_with("a.csv", "id,ZIP,n\na,12345,1\nb,1,x\n", &[], Some(schema)).unwrap();
    assert_eq!(
        documents,
        [json!({"id": "a", "zip": "12345", "n": 1}), json!({"id": "b", "zip": "1", "n": "x"})]
    );
}

#[test]
fn a_broken_row_is_refused_with_its_line() {
    let faults =
        faults_of("a.csv", b"id,t\r\n1,\"a\r\nb\"\r\n\r\n2,a,b\r\n3\r\n4,caf\xe9\r\n5,e\r\n");
    let expected =
        ["line 5: the row has 3 cells", "line 6: the row has 1 cell", "line 7: column \"t\""];
    assert_eq!(faults.len(), 3, "{faults:?}");
    assert!(faults.iter().zip(expected).all(|(fault, start)| fault.contains(start)), "{faults:?}");
    let unclosed = documents_of("a.csv", "id,t\n1,\"a\n2,b\n").unwrap_err();
    assert!(format!("{unclosed:#}").contains("line 2: a quote is never closed"));
}

#[test]
fn quotes_in_a_database_dump_are_text() {
    let documents = documents_of("a.tsv", "id\tt\n1\t\"Go\" she said\n2\t\"open\n").unwrap();
    assert_eq!([&documents[0]["t"], &documents[1]["t"]], ["\"Go\" she said", "\"open"]);
}
