//! The application's memory, lent to a call and given back in place.

use std::thread;
use std::time::Duration;

use warpcell::{Array, Call, Cancel, Launch, Place, Stream, Tensor, Value};
use warpcell_tests::runtime;

use crate::support::{BORROWER_PTX, cells, floats, instantiate, zeros};
use crate::{EVERY_DEVICE, Suite, cases};

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [
            a_loan_is_changed_in_place_and_unreachable_afterwards,
            a_loan_keeps_its_right_and_its_memory,
            rows_go_to_different_plugins,
            a_failed_call_names_the_loans_it_may_have_changed,
            a_host_array_is_lent_whatever_its_size,
            results_stay_where_they_lie,
            started_calls_run_in_the_order_of_their_stream,
            a_fault_or_a_stop_is_read_from_the_pending_call,
            a_bare_kernel_borrows_too,
        ]
    );
    cases!(suite, &["cpu:gh200"], [a_host_array_is_lent_in_place_where_the_device_reaches_it]);
}

fn late(x: &Tensor, milliseconds: u32) -> Call {
    Call::new().entry("adds-late").param("milliseconds", milliseconds).lend_mut("x", x)
}

fn a_loan_is_changed_in_place_and_unreachable_afterwards(device: &'static str) {
    let runtime = runtime(device, &[]);
    let (mut instance, x, other) =
        (instantiate(&runtime, "borrower"), zeros(&runtime, 3), zeros(&runtime, 3));
    let output = instance.call(Call::new().lend_mut("x", &x).outputs_in_place()).unwrap();
    let usage = output.usage();
    assert_eq!(output.value("kind"), Ok(&Value::Text("lent".into())));
    assert_eq!(output.tensor("x").unwrap().address(), x.address());
    assert_eq!(
        (usage.uploaded_bytes, usage.downloaded_bytes, usage.peak_device_bytes, usage.launches),
        (0, 0, 0, 1)
    );

    instance.call(Call::new().entry("keeps").lend_mut("x", &x)).unwrap();
    let again =
        |how| Call::new().entry("uses-what-it-kept").param("how", how).lend_mut("x", &other);
    for how in
        ["download", "fill", "slice", "output", "launch", "table", "executable", "graph", "child"]
    {
        let error = instance.call(again(how)).unwrap_err();
        assert!(
            error.code() == "stale-handle" && error.message().contains("was lent"),
            "{how}: {error}"
        );
    }
    instance.call(again("bound-anew")).unwrap();
    assert_eq!([cells(&x), cells(&other)], [[2.0, 1.0, 1.0], [1.0, 0.0, 0.0]]);
}

fn a_loan_keeps_its_right_and_its_memory(device: &'static str) {
    let runtime = runtime(device, &[]);
    let (x, call) =
        (zeros(&runtime, 2), |call| instantiate(&runtime, "borrower").call(call).unwrap_err());
    let misuse = |how| Call::new().entry("misuses").param("how", how);
    for how in ["free", "free-on-a-stream", "advise", "discard"] {
        assert_eq!(call(misuse(how).lend_mut("x", &x)).code(), "invalid-argument", "{how}");
    }
    assert_eq!(call(misuse("fill").lend("x", &x)).code(), "read-only");
    assert_eq!(call(Call::new().lend("x", &x)).code(), "read-only");
    assert_eq!(call(Call::new().lend_mut("x", &x.clone().read_only())).code(), "bad-input");
    assert_eq!(cells(&x), [0.0; 2]);
}

fn rows_go_to_different_plugins(device: &'static str) {
    let runtime = runtime(device, &[]);
    let whole =
        Tensor::upload(runtime.device(), &Array::from_slice(&[4, 3], &[0.0_f32; 12]).unwrap())
            .unwrap();
    let call = |row: u64, call: Call| {
        instantiate(&runtime, "borrower")
            .call(call.lend_mut("x", &whole.rows(row..row + 1).unwrap()))
    };
    thread::scope(|threads| {
        threads.spawn(|| call(0, Call::new()).unwrap());
        threads.spawn(|| call(1, Call::new().entry("misuses").param("how", "fill")).unwrap());
        threads.spawn(|| {
            assert_eq!(call(2, Call::new().param("more", 1)).unwrap_err().code(), "out-of-bounds")
        });
    });
    let cells = cells(&whole);
    assert_eq!([&cells[..3], &cells[3..6], &cells[9..]], [[1.0; 3], [7.0; 3], [0.0; 3]]);
    assert_eq!(whole.rows(3..5).unwrap_err().code(), "bad-input");
}

fn a_failed_call_names_the_loans_it_may_have_changed(device: &'static str) {
    let runtime = runtime(device, &[]);
    let [x, unused, read] = [(); 3].map(|()| zeros(&runtime, 2));
    let call = Call::new().lend_mut("x", &x).lend_mut("unused", &unused).lend("read", &read);
    let mut instance = instantiate(&runtime, "borrower");
    assert!(
        instance.call(call.clone().param("more", "many")).unwrap_err().changed_loans().is_empty()
    );
    assert_eq!(instance.call(call.param("more", 1)).unwrap_err().changed_loans(), ["x"]);
    assert_eq!(instance.last_usage().launches, 1);
}

fn a_host_array_is_lent_whatever_its_size(device: &'static str) {
    let runtime = runtime(device, &[]);
    let host = |array| Tensor::from_array(runtime.device(), array).unwrap();
    for len in [0, 1, 1000] {
        let x = host(floats(&vec![0.5; len]));
        instantiate(&runtime, "borrower").call(Call::new().lend_mut("x", &x)).unwrap();
        assert_eq!(cells(&x), vec![1.5; len]);
    }
    let (x, stream) = (host(floats(&[0.0])), Stream::new(runtime.device(), 0).unwrap());
    let [mut first, mut second] = [(); 2].map(|()| instantiate(&runtime, "borrower"));
    let started = [&mut first, &mut second]
        .map(|instance| instance.start(late(&x, 30).on_stream(&stream)).unwrap());
    assert!(started.into_iter().all(|pending| pending.wait().is_ok()) && cells(&x) == [2.0]);

    let bytes = host(Array::from_slice(&[7], &[0_u8; 7]).unwrap());
    instantiate(&runtime, "invert")
        .call(Call::new().lend_mut("image", &bytes.rows(1..6).unwrap()))
        .unwrap();
    assert_eq!(bytes.to_array().unwrap().bytes(), [0, 255, 255, 255, 0, 255, 0]);
}

fn a_host_array_is_lent_in_place_where_the_device_reaches_it(device: &'static str) {
    let runtime = runtime(device, &[]);
    let x = Tensor::from_array(runtime.device(), floats(&[0.0; 4])).unwrap();
    let output = instantiate(&runtime, "borrower").call(Call::new().lend_mut("x", &x)).unwrap();
    assert_eq!((output.usage().uploaded_bytes, cells(&x)), (0, vec![1.0; 4]));
}

fn results_stay_where_they_lie(device: &'static str) {
    let runtime = runtime(device, &[]);
    for (memory, place) in
        [("device", Place::Device), ("managed", Place::Managed), ("pinned", Place::Pinned)]
    {
        for keep in [false, true] {
            let call = Call::new()
                .entry("makes")
                .param("len", 5)
                .param("memory", memory)
                .param("keep", keep);
            let output = instantiate(&runtime, "borrower").call(call.outputs_in_place()).unwrap();
            let y = output.tensor("y").unwrap();
            assert_eq!(
                (y.place(), output.usage().downloaded_bytes),
                (if device == "cuda" { place } else { Place::Host }, 0)
            );
            instantiate(&runtime, "borrower").call(Call::new().lend_mut("x", y)).unwrap();
            assert_eq!(cells(y), [8.0; 5]);
            crate::misbehaving::assert_reclaimed(&runtime);
        }
    }
}

fn started_calls_run_in_the_order_of_their_stream(device: &'static str) {
    let runtime = runtime(device, &[]);
    let (stream, x) = (Stream::new(runtime.device(), 0).unwrap(), zeros(&runtime, 2));
    let [mut first, mut second] = [(); 2].map(|()| instantiate(&runtime, "borrower"));
    let fill = Call::new().entry("misuses").param("how", "fill").lend_mut("x", &x);
    drop(first.start(late(&x, 100).on_stream(&stream)).unwrap());
    let filled = second.start(fill.on_stream(&stream)).unwrap();
    stream.synchronize().unwrap();
    assert_eq!(cells(&x), [7.0; 2]);
    filled.wait().unwrap();
    first.call(late(&x, 0)).unwrap();
    assert_eq!(cells(&x), [8.0, 7.0]);
}

fn a_fault_or_a_stop_is_read_from_the_pending_call(device: &'static str) {
    let runtime = runtime(device, &[]);
    let (stream, x, cancel) =
        (Stream::new(runtime.device(), 0).unwrap(), zeros(&runtime, 2), Cancel::new());
    let start = |call: Call| {
        let mut instance = instantiate(&runtime, "borrower");
        instance.call(late(&x, 0)).unwrap();
        instance.start(call.on_stream(&stream))
    };
    let error = start(Call::new().param("more", 1).lend_mut("x", &x))
        .and_then(|pending| pending.wait())
        .unwrap_err();
    assert_eq!((error.code(), error.changed_loans()), ("out-of-bounds", &["x".to_owned()][..]));

    let error = start(late(&x, 3000).timeout(Duration::from_millis(100)))
        .and_then(|pending| pending.wait())
        .unwrap_err();
    assert_eq!(error.code(), "timeout");
    let mut pending = start(late(&x, 3000).cancel_with(&cancel)).unwrap();
    assert!(!pending.is_done());
    cancel.cancel();
    assert_eq!(pending.wait().unwrap_err().code(), "cancelled");
    stream.synchronize().unwrap();
}

fn a_bare_kernel_borrows_too(device: &'static str) {
    let runtime = runtime(device, &[]);
    let (x, launch) = (zeros(&runtime, 2), Launch::new(BORROWER_PTX, "add_one").block([2, 1, 1]));
    runtime.launch(launch.clone().lend_mut("x", &x).bytes(&2_u32.to_le_bytes()).repeat(3)).unwrap();
    assert_eq!(
        runtime.launch(launch.lend("x", &x).bytes(&2_u32.to_le_bytes())).unwrap_err().code(),
        "read-only"
    );
    assert_eq!(cells(&x), [3.0; 2]);
}
