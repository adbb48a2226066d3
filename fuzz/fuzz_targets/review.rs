#![no_main]

use std::sync::LazyLock;

use chrono::{NaiveDate, NaiveTime};
use polexc::{
    admission::review::{Review, ReviewRequest},
    ledger::Ledger,
    policy::{ExemptionSource, Policy, request::EvaluationContext},
    util::clock::EvaluationTime,
};

static POLICY: LazyLock<Policy> = LazyLock::new(|| {
    let lines = b"demo|web@nginx|o|2020-01-01|T|reason\ndemo|pod/ba*@busybox|o|2999-01-01|T|reason";
    Policy {
        exemption_source: ExemptionSource::Ledger(Ledger::parse("f", lines).unwrap().into()),
        ..Policy::default()
    }
});

libfuzzer_sys::fuzz_target!(|body: &[u8]| {
    let Ok(Review {
        request: ReviewRequest::Workload(write),
        uid,
        user,
        ..
    }) = Review::parse(body, &POLICY.config.kinds)
    else {
        return;
    };
    let date = NaiveDate::from_ymd_opt(2026, 10, 1).unwrap();
    let context = EvaluationContext {
        now: EvaluationTime {
            date,
            instant: date.and_time(NaiveTime::MIN).and_utc(),
        },
        labels: &Default::default(),
        evidence: &Default::default(),
    };
    let response = write.evaluate_request(&user, &POLICY, context);
    // A denial has one statement per line.
    assert!(
        !response
            .message
            .contains(|c: char| c.is_control() && c != '\n')
    );
    response.to_review(&uid);
});
