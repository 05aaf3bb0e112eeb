//! Reading a trace, and what its replay does.

use std::fmt::Write;
use std::time::Duration;

use lab::workload::Outcome;
use lab::{Clock, Trace, contenders};

const HEADER: &str = "time_us,op,id,limit_us\n";
const ROWS: &str = "100,arm,a,5000\n200,arm,\"b,1\",5000\n300,move,a,9000\n400,cancel,\"b,1\",\n";

fn read(csv: &str) -> Trace {
    Trace::read(csv.as_bytes()).unwrap()
}

fn error(csv: impl AsRef<[u8]>) -> String {
    format!("{:#}", Trace::read(csv.as_ref()).unwrap_err())
}

fn replays(trace: &Trace) -> impl Iterator<Item = Outcome> {
    let wheels = contenders::ALL
        .iter()
        .filter(|entrant| entrant.clock == Clock::Virtual);
    wheels.map(|&entrant| trace.replay(entrant, 1, &|_| {}))
}

#[test]
fn a_file_as_a_spreadsheet_saves_it_reads_like_a_clean_one() {
    let clean = format!("{HEADER}{ROWS}");
    let trace = read(&clean);
    assert_eq!((trace.rows(), trace.timers()), (4, 2));
    assert_eq!(trace.span(), Duration::from_micros(300));

    for saved in [
        format!("\u{feff}{clean}"),
        clean.replace('\n', "\r\n"),
        clean.to_uppercase(),
        format!("\n,,,\n{}", clean.replace('\n', "\n\r\n,,,\n \n")),
        clean.replace('\n', ",,\n"),
        clean.replace(",a,", ", a ,").replace(",\n", ""),
        clean.replace("000\n", "000.0\n"),
        "id,note,Op,limit_us,time_us\na,x,arm,5000,100\nb,,arm,5000,200\n\
         a,,move,9000,300\nb,,cancel,,400"
            .into(),
    ] {
        assert_eq!(
            format!("{:?}", read(&saved)),
            format!("{trace:?}"),
            "{saved:?}"
        );
    }
}

#[test]
fn an_id_is_any_text_and_its_case_matters() {
    let rows = b"0,arm,a,9\n0,arm,A,9\n0,arm,caf\xe9,9\n0,arm,caf\xe8,9\n0,arm,\"two\nlines\",9\n";
    let trace = Trace::read(&[HEADER.as_bytes(), rows].concat()[..]).unwrap();
    assert_eq!(trace.timers(), 5);
}

#[test]
fn a_quote_in_an_id_is_read_the_same_with_or_without_quotes_around_it() {
    let rows = "0,arm,5\" pipe,9\n1,move,\"5\"\" pipe\" ,9\n2,arm,\"\"\"\",9\n3,arm,5 pipe,9\n";
    let trace = read(&format!("{HEADER}{rows}"));
    assert_eq!((trace.rows(), trace.timers()), (4, 3));
}

#[test]
fn a_whole_number_is_read_exactly_however_it_is_written() {
    for (written, number) in [
        ("1e+06", 1_000_000_u64),
        ("1E6", 1_000_000),
        ("1.1e+05", 110_000),
        ("3.000000000000000000e+04", 30_000),
        ("30000.00", 30_000),
        ("30000.000", 30_000),
        ("30.00", 30),
        ("30000.", 30_000),
        ("0.000", 0),
        ("1.23456789012E+11", 123_456_789_012),
    ] {
        let trace = |n: &str| read(&format!("{HEADER}0,arm,a,{n}\n{n},arm,b,1\n"));
        assert_eq!(trace(written).span(), Duration::from_micros(number));
        let plain = trace(&number.to_string());
        assert_eq!(format!("{:?}", trace(written)), format!("{plain:?}"));
    }
    for times in [
        ["1.7e+15", "1.700000000000001e+15"],
        ["18446744073709551614.00", "18446744073709551615.0"],
    ] {
        let rows = times.map(|time| format!("{time},move,a,1\n")).concat();
        assert_eq!(read(&format!("{HEADER}{rows}")).span().as_micros(), 1);
    }
}

#[test]
fn an_id_that_is_not_armed_can_be_moved_or_cancelled_at_any_time() {
    let rows = "0,arm,a,1\n0,arm,b,1\n0,cancel,unknown,\n\
                60000000,move,a,1\n60000000,cancel,b,\n60000000,move,new,1\n";
    for outcome in replays(&read(&format!("{HEADER}{rows}"))) {
        assert_eq!((outcome.operations, outcome.fired), (4, 4));
    }
    assert_eq!(error(format!("{HEADER}0,cancel,a,")), "no row arms a timer");
}

#[test]
fn an_id_that_is_armed_again_outlives_its_expired_timer() {
    let rows = "0,arm,a,1\n2,arm,a,9000000\n5000000,arm,a,1\n";
    let message = error(format!("{HEADER}{rows}"));
    assert!(message.starts_with("line 4: \"a\" is armed already"));
}

#[test]
fn a_bad_row_is_refused_with_its_line_and_the_cause() {
    for (row, cause) in [
        (
            "500,reset,a,1",
            "the op \"reset\" is not arm, move or cancel",
        ),
        ("5e-2,move,a,1", "time_us is \"5e-2\""),
        (
            "1.7E+15,move,a,1",
            "time_us is \"1.7E+15\", which a spreadsheet has rounded",
        ),
        ("500,move,a,1.50", "limit_us is \"1.50\""),
        ("500,move,a,1e30", "limit_us is \"1e30\""),
        ("500,move,a,NaN", "limit_us is \"NaN\""),
        ("500,move,a,\"30,000\"", "limit_us is \"30,000\""),
        ("500,move,a,-1", "limit_us is \"-1\""),
        (
            "500,move,a,30.000",
            "limit_us is \"30.000\", whose point may",
        ),
        ("500,move,a", "limit_us is empty"),
        ("500,arm,,1", "the id is empty"),
        ("500,move,a,30,000", "there are more fields"),
        ("500,arm,\"c,1\n600,arm,d,1", "a quote is never closed"),
        ("399,move,a,1", "time_us goes back from 400 to 399"),
        ("500,arm,a,1", "\"a\" is armed already"),
        ("500,arm,\"c\nd\",x", "limit_us is \"x\""),
        (
            "500,arm,\"c,1\n600,arm,d,1\n700,arm,\"e,1",
            "a quote isn't closed until line 10",
        ),
        (
            "500,arm,\"c,1\n600,arm,d\",1",
            "a quote isn't closed until line 9",
        ),
        ("500,arm,\"c\"d,1", "text follows a closing quote"),
        ("500,arm,\"c\" \"d\",1", "text follows a closing quote"),
        (
            "500,move,a,18446744073709551615",
            "limit_us is over 365 days",
        ),
        ("18446744073709551615,move,a,1", "time_us is over 365 days"),
    ] {
        let rows = format!("{HEADER}{ROWS}\n\n");
        for rows in [rows.replace('\n', "\r\n"), rows] {
            for end in ["", "\n", "\r\n\r\n"] {
                let message = error(format!("{rows}{row}{end}"));
                assert!(
                    message.starts_with(&format!("line 8: {cause}")),
                    "{message}"
                );
            }
        }
    }
}

#[test]
fn a_bad_header_is_refused_with_what_it_should_be() {
    assert_eq!(error(""), "the file is empty");
    assert_eq!(error(HEADER), "there are no rows after the header");
    assert_eq!(
        error("time_us,op,id,ID,limit_us"),
        "line 1: the header has two columns id"
    );
    let message = error(format!("{},\"note\n{ROWS}", HEADER.trim()));
    assert!(message.starts_with("line 1: a quote"), "{message}");
    let utf_16 = Vec::from_iter(HEADER.encode_utf16().flat_map(u16::to_le_bytes));
    for file in [ROWS.into(), HEADER.replace(',', ";").into(), utf_16] {
        let message = error(file);
        assert!(message.starts_with("line 1: the header \""), "{message}");
        assert!(message.contains(HEADER.trim()), "{message}");
    }
}

#[test]
fn a_timer_expires_exactly_when_no_row_comes_before_its_deadline() {
    // The deadlines are all within one millisecond, which is a tick of virtual time.
    let rows = "0,arm,saved,1500\n0,arm,too late,1500\n0,arm,gone,1500\n0,arm,at once,0\n\
                1499,move,saved,9000\n1500,move,too late,9000\n1500,cancel,gone,\n\
                2000,cancel,saved,\n2000,cancel,too late,\n";
    for outcome in replays(&read(&format!("{HEADER}{rows}"))) {
        assert!(outcome.faults.is_empty(), "{outcome:?}");
        let mix = outcome.mix;
        assert_eq!(
            (mix.later, mix.cancel, outcome.fired),
            (1, 2, 3),
            "{outcome:?}"
        );
    }
}

#[test]
fn a_random_trace_fires_what_a_model_says_with_few_timers() {
    let mut rng = fastrand::Rng::with_seed(1);
    let (mut csv, mut time) = (String::from(HEADER), 1_700_000_000_000_000_u64);
    let (mut recent, mut expiries) = (Vec::new(), 0);
    for id in 0..5_000 {
        time += if id % 1_000 == 0 {
            60_000_000
        } else {
            rng.u64(..20_000)
        };
        let limit = rng.u64(..300_000);
        writeln!(csv, "{time},arm,{id},{limit}").unwrap();
        recent.push((id, time + limit));
        if recent.len() > 10 {
            let (id, deadline) = recent.swap_remove(rng.usize(..10));
            let op = rng.choice(["move", "cancel"]).unwrap();
            writeln!(csv, "{time},{op},{id},{limit}").unwrap();
            expiries += u64::from(deadline <= time) + u64::from(op == "move");
        }
    }
    let trace = read(&csv);
    assert!(trace.timers() < 200, "{}", trace.timers());
    for outcome in replays(&trace) {
        assert!(outcome.faults.is_empty(), "{outcome:?}");
        assert_eq!(outcome.fired, expiries + recent.len() as u64);
    }
}

#[test]
fn a_replay_in_real_time_is_sped_up_and_says_what_pace_it_was_set() {
    let trace = read(&format!(
        "{HEADER}0,arm,a,10000000\n200000000,arm,a,20000000\n"
    ));
    let entrant = contenders::ALL
        .iter()
        .find(|entrant| entrant.name == "tokio");
    let outcome = trace.replay(*entrant.unwrap(), 1_000, &|_| {});
    assert_eq!(outcome.window, Duration::from_millis(20));
    assert_eq!(outcome.pace.asked, Some(10.0));
    assert!(outcome.pace.achieved <= 10.0);
    assert!(outcome.fired > 0 && outcome.faults.is_empty());
}
