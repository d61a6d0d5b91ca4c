//! Launches by address that break rules, or that meet loans, offers, quotas and the sanitizer. The `conformance`
//! plugin has those that go well.

use warpcell::{Call, Harness, Module, Offer, Plugin, Runtime, Value};
use warpcell_tests::{plugin_path, runtime};

use crate::offers::offer_add_one;
use crate::support::{BORROWER_PTX, cells, instantiate, zeros};
use crate::{EVERY_DEVICE, Suite, cases};

/// The fate of `values`, the offset from 8 bytes into it, the code and the end of the report.
const BREACHES: &[(&str, i64, &str, &str)] = &[
    ("", 28, "out-of-bounds", "write of 4 bytes at offset 36 of buffer `values` (length 36)"),
    ("", -12, "out-of-bounds", "write of 4 bytes at offset -4 of buffer `values` (length 36)"),
    ("read-only", 0, "read-only", "at offset 8 of read-only buffer `values` (length 36)"),
    ("hidden", 0, "out-of-bounds", ""),
    ("by-views", 0, "out-of-bounds", "which is in no buffer of this launch"),
    ("freed", 4, "stale-handle", "at offset 12 of buffer `values` (length 36), which was freed"),
    ("dropped", 0, "stale-handle", "at offset 8 of buffer `values` (length 36), which was freed"),
];

/// What the rule breaker stores, as an element of a loan.
const STORED: f32 = f32::from_bits(1);

pub fn add(suite: &mut Suite) {
    cases!(
        suite,
        EVERY_DEVICE,
        [
            a_bad_address_is_reported_with_its_buffer,
            an_ordinary_launch_reaches_nothing_that_is_exposed,
            an_address_of_another_instance_reaches_nothing,
            an_exposed_loan_keeps_its_right_and_ends,
            a_guarded_offer_takes_no_addresses,
            exposed_views_have_a_limit,
            trusted_kernels_have_addresses_and_variables,
        ]
    );
    cases!(suite, &["cpu"], [the_sanitizer_and_the_page_model_follow_addresses]);
}

fn rule_breaker(runtime: &Runtime) -> Plugin {
    runtime.load_file(plugin_path("rule-breaker")).unwrap()
}

/// With `is_loaded`, the kernel loads its pointer from a table.
fn entry(name: &str, is_loaded: bool) -> Call {
    Call::new().entry(name).param("loaded", is_loaded)
}

fn a_bad_address_is_reported_with_its_buffer(device: &'static str) {
    let plugin = rule_breaker(&runtime(device, &[]));
    for is_loaded in [false, true] {
        let store = |offset: i64| entry("stores-by-address", is_loaded).param("offset", offset);
        // A GPU proves these two, and must not use their proofs for those that follow.
        plugin.call(store(-8)).unwrap();
        plugin.call(store(24)).unwrap();
        for &(fate, offset, code, ending) in BREACHES {
            let error = plugin.call(store(offset).param("fate", fate)).unwrap_err();
            let message = error.message();
            assert!(
                error.code() == code && message.contains("PTX line") && message.ends_with(ending),
                "{fate} at {offset}, loaded: {is_loaded}: {error:?}"
            );
        }
    }
}

fn an_ordinary_launch_reaches_nothing_that_is_exposed(device: &'static str) {
    let call = Call::new().entry("repeats-an-address-as-a-number");
    let error = rule_breaker(&runtime(device, &[])).call(call).unwrap_err();
    assert!(error.message().ends_with("which is in no buffer of this launch"), "{error}");
}

fn an_address_of_another_instance_reaches_nothing(device: &'static str) {
    let plugin = rule_breaker(&runtime(device, &[]));
    let mut keeper = plugin.instantiate().unwrap();
    // The CPU device gives each instance the same first addresses, so this takes a later one.
    keeper.call(Call::new().entry("keeps-canaries")).unwrap();
    let kept = keeper.call(Call::new().entry("keeps-canaries")).unwrap();
    let Ok(&Value::Integer(address)) = kept.value("address") else { panic!("no address") };
    for is_loaded in [false, true] {
        let call = entry("stores-to-a-strangers-address", is_loaded).param("address", address);
        assert_eq!(plugin.call(call).unwrap_err().code(), "out-of-bounds");
    }
    let alive = keeper.call(Call::new().entry("counts-canaries")).unwrap();
    assert_eq!(alive.value("alive"), Ok(&Value::Integer(2048)));
}

fn an_exposed_loan_keeps_its_right_and_ends(device: &'static str) {
    let runtime = runtime(device, &[]);
    let plugin = rule_breaker(&runtime);
    for is_loaded in [false, true] {
        let (x, store) = (zeros(&runtime, 3), || entry("stores-to-a-loan", is_loaded));
        // On a GPU, two loans of one tensor have one address.
        let error = plugin.call(store().lend("x", &x).lend("y", &x)).unwrap_err();
        assert_eq!(error.code(), "read-only", "{error}");
        let error = plugin.call(store().param("fails", true).lend_mut("x", &x)).unwrap_err();
        assert_eq!(error.changed_loans(), ["x"]);

        let (x, mut instance) = (zeros(&runtime, 3), plugin.instantiate().unwrap());
        instance.call(store().lend_mut("x", &x)).unwrap();
        let error = instance.call(store().param("offset", 4)).unwrap_err();
        assert!(error.code() == "stale-handle" && error.message().contains("`x`"), "{error}");

        let mut instance = plugin.instantiate().unwrap();
        let replay = || entry("replays-a-store-to-a-loan", is_loaded).param("offset", 8);
        instance.call(replay().lend_mut("x", &x)).unwrap();
        let error = instance.call(replay()).unwrap_err();
        assert!(error.code() == "stale-handle" && error.message().contains("was lent"), "{error}");
        assert_eq!(cells(&x), [STORED, 0.0, STORED]);
    }
}

fn a_guarded_offer_takes_no_addresses(device: &'static str) {
    let runtime = runtime(device, &[]);
    let kernel = Module::load(runtime.device(), BORROWER_PTX).unwrap().kernel("add_one").unwrap();
    let fenced = Offer::fenced("fenced", BORROWER_PTX, "add_one").unwrap();
    let runtime = runtime.offer(fenced).unwrap().offer(offer_add_one("guarded", &kernel)).unwrap();
    let (plugin, x) = (rule_breaker(&runtime), zeros(&runtime, 1));
    let launch = |name| {
        let call = Call::new().entry("launches-an-offer-by-address").param("name", name);
        plugin.call(call.lend_mut("x", &x))
    };
    launch("fenced").unwrap();
    let error = launch("guarded").unwrap_err();
    assert!(error.code() == "invalid-argument" && error.message().contains("guards"), "{error}");
    assert_eq!(cells(&x), [1.0]);
}

fn exposed_views_have_a_limit(device: &'static str) {
    let plugin = rule_breaker(&runtime(device, &[("limits.handles", "100")]));
    let expose =
        |count: u32| plugin.call(Call::new().entry("exposes-many-views").param("count", count));
    expose(100).unwrap();
    let error = expose(101).unwrap_err();
    assert!(
        error.code() == "quota-exceeded" && error.message().contains("exposed views"),
        "{error}"
    );
}

fn trusted_kernels_have_addresses_and_variables(device: &'static str) {
    let runtime = runtime(device, &[("kernels.trust", "true")]);
    for entry in [
        "a-launch-by-address-is-repeated-only-with-the-same-views",
        "a-variable-is-shared-with-its-kernels",
    ] {
        instantiate(&runtime, "conformance").call(Call::new().entry(entry)).unwrap();
    }
}

fn the_sanitizer_and_the_page_model_follow_addresses(device: &'static str) {
    let (plugin, harness) = (rule_breaker(&runtime(device, &[])), Harness::new().sanitize(true));
    for is_loaded in [false, true] {
        let store = || entry("stores-to-managed-memory", is_loaded);
        for harness in [&harness, &Harness::new()] {
            let observed = harness.call(&plugin, store());
            observed.result.unwrap();
            assert_eq!(observed.pages[0].counts.device_faults, 1);
        }
        let error = harness.call(&plugin, store().param("races", true)).result.unwrap_err();
        assert!(error.code() == "data-race" && error.message().contains("`pages`"), "{error}");
    }
    let error = harness.call(&plugin, entry("loads-scratch-by-address", false)).result.unwrap_err();
    let place = "4 bytes at offset 8 of buffer `scratch`";
    assert!(error.code() == "uninitialized-read" && error.message().contains(place), "{error}");
}
